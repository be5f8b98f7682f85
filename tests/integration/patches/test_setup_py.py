"""A patched setup.py, run with real torch. nvcc is a script, so that it can be any version."""

import os
import subprocess

import pytest

from apex_build.patcher.apply import rewrite
from support.rules import RULES, patched

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for nvcc is a shell script")

SETUP = """
import os, subprocess, sys
from datetime import datetime
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, CppExtension, CUDAExtension, load

def get_cuda_bare_metal_version(home):
    text = subprocess.check_output([home + "/bin/nvcc", "-V"]).decode()
    return text, text.split()[-1]

def kernels(name, *flags):
    return CUDAExtension(name, ["k.cu"], extra_compile_args={"cxx": [], "nvcc": list(flags)})

if "TORCH_CUDA_ARCH_LIST" not in os.environ:
    _, release = get_cuda_bare_metal_version(CUDA_HOME)
    os.environ["TORCH_CUDA_ARCH_LIST"] = "6.1;7.0;8.0;9.0"
_, release = get_cuda_bare_metal_version(CUDA_HOME)

modules = []
if "--cpp_ext" in sys.argv:
    modules.append(CppExtension("host", ["host.cpp"]))
if "--cuda_ext" in sys.argv:
    volta = ["-gencode", "arch=compute_70,code=sm_70"]
    modules.append(kernels("plain", "-O3"))
    modules.append(kernels("fused_weight_gradient_mlp_cuda", "-O3", *volta, "-lineinfo"))
    modules.append(kernels("fmhalib", "--generate-code=arch=compute_80,code=sm_80"))
    modules.append(kernels("group_norm_v2_cuda", "-gencode=arch=compute_100,code=sm_100"))
    modules.append(kernels("from_a_fork", "-arch", "sm_89"))
if "--dated" in sys.argv:
    modules.append(kernels("dated", "-std=c++14", datetime.now().strftime("-DDAY=%Y-%m-%d")))
if "--nccl" in sys.argv:
    version = load(name="_nccl_version_getter", sources=["v.cpp"]).get_nccl_version()
    modules.append(kernels("nccl", "-DNCCL=%d.%d" % version))
setup(name="demo", ext_modules=modules)
"""

# Gives each module's nvcc flags, with those that torch's own builder adds for architectures.
RUN_SETUP = """
import os, sys
from unittest import mock
from torch.utils import cpp_extension

os.environ.update(env)
with (
    mock.patch("setuptools.setup") as setup,
    mock.patch.object(cpp_extension, "CUDA_HOME", cuda_home),
    mock.patch.object(sys, "argv", ["setup.py", *flags]),
):
    exec(source, {})
result = {}
for module in setup.call_args.kwargs["ext_modules"]:
    nvcc = dict(module.extra_compile_args).get("nvcc")
    if nvcc is not None and torch_adds_archs:
        nvcc = nvcc + cpp_extension._get_cuda_arch_flags(nvcc)
    result[module.name] = nvcc
"""
PATCHED = rewrite("setup.py", SETUP.encode(), list(RULES.values())).content.decode()


@pytest.fixture
def toolkit(tmp_path):
    nvcc = tmp_path / "bin" / "nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text('#!/bin/sh\n[ "$1" = -V ] && echo release 13.0 || echo sm_75 sm_80 sm_90\n')
    nvcc.chmod(0o755)
    return tmp_path


@pytest.fixture
def build(real_torch, toolkit):
    def run(*flags, source=PATCHED, cuda_home=str(toolkit), torch_adds_archs=True, **env):
        given = {"source": source, "cuda_home": cuda_home, "torch_adds_archs": torch_adds_archs}
        return real_torch.run(RUN_SETUP, flags=flags, env=env, **given)

    return run


def codes(flags):
    return {flag.rpartition("code=")[2] for flag in flags if "code=" in flag}


def test_hard_coded_architectures_give_way_to_the_requested_ones(build):
    name, request = "fused_weight_gradient_mlp_cuda", {"TORCH_CUDA_ARCH_LIST": "6.1;9.0"}
    assert codes(build("--cuda_ext", source=SETUP, **request)[name]) == {"sm_70"}
    modules = build("--cuda_ext", **request)
    assert modules[name] == ["-O3", "-lineinfo", *modules["plain"][1:]]
    assert codes(modules[name]) == {"sm_61", "sm_90"}


@pytest.mark.parametrize(
    ("requested", "fmha", "group_norm", "fork"),
    [
        ("7.5;8.6+PTX;9.0a", "sm_86 compute_86 sm_90a", "sm_90a", "sm_90a"),
        ("8.0 10.0f", "sm_80 sm_100f", "sm_100f", "sm_100f"),
        ("Turing;Hopper", "sm_90 compute_90", "sm_90 compute_90", "sm_90 compute_90"),
        ("9.0+PTX;12.0", "sm_90 compute_90 sm_120", "sm_90 sm_120", "sm_90 compute_90 sm_120"),
        ("7.5", "sm_80", "sm_90", "sm_89"),
    ],
)
def test_kernels_keep_their_limits(build, requested, fmha, group_norm, fork):
    modules = build("--cuda_ext", torch_adds_archs=False, TORCH_CUDA_ARCH_LIST=requested)
    got = [codes(modules[name]) for name in ("fmhalib", "group_norm_v2_cuda", "from_a_fork")]
    assert got == [set(wanted.split()) for wanted in (fmha, group_norm, fork)]
    assert all(flag.startswith("-gencode=arch=") for flag in modules["from_a_fork"])


@pytest.mark.parametrize(("requested", "count"), [("9.0", 0), ("8.9;9.0", 1), ("7.5", 3)])
def test_a_limit_that_bites_is_announced(build, real_torch, requested, count):
    build("--cuda_ext", TORCH_CUDA_ARCH_LIST=requested)
    assert sum("needs compute capability" in text for text in real_torch.warnings) == count


def test_the_default_list_is_cut_to_what_nvcc_has(build, real_torch):
    assert codes(build("--cuda_ext")["plain"]) == {"sm_80", "sm_90"}
    assert any("leaves only 8.0;9.0" in text for text in real_torch.warnings)


@pytest.mark.parametrize("home", [None, "/a/runtime/only"])
def test_host_builds_need_no_nvcc(build, home):
    with pytest.raises(RuntimeError, match=r"TypeError|FileNotFoundError"):
        build("--cpp_ext", source=SETUP, cuda_home=home)
    assert build(cuda_home=home) == {}
    assert list(build("--cpp_ext", cuda_home=home)) == ["host"]


def test_variables_stand_for_flags(build):
    assert build(source=SETUP, APEX_CPP_EXT="1") == {}
    assert list(build(APEX_CPP_EXT="1", APEX_CUDA_EXT="0", APEX_DATED="1")) == ["host", "dated"]
    assert list(build(APEX_ALL_CONTRIB_EXT="1")) == ["dated", "nccl"]


def test_the_date_comes_from_source_date_epoch(build):
    assert "-DDAY=2001-09-09" in build("--dated", SOURCE_DATE_EPOCH="1000000000")["dated"]
    assert "-DDAY=2001-09-09" not in build("--dated")["dated"]


def test_the_standard_rises_to_torchs_and_never_falls(build):
    assert build("--dated")["dated"][0] == "-std=c++20"
    newer = PATCHED.replace("c++14", "c++23")
    assert build("--dated", source=newer)["dated"][0] == "-std=c++23"


def test_nccl_version_is_read_from_the_header(build, tmp_path):
    (tmp_path / "nccl.h").write_text("#define NCCL_MAJOR 2\n#define NCCL_MINOR 77\n")
    assert build("--nccl", CPATH=str(tmp_path))["nccl"][0] == "-DNCCL=2.77"


@pytest.mark.parametrize(
    ("reported", "wanted"), [(2708, [2, 7]), (21003, [2, 10]), ([2, 28, 9], [2, 28])]
)
def test_nccl_version_is_otherwise_torchs(real_torch, reported, wanted):
    code = """
        from unittest import mock
        with mock.patch("torch.cuda.nccl.version", lambda: reported):
            with mock.patch("os.path.isfile", lambda path: False):
                exec(source)
    """
    source = patched('result = load("_nccl_version_getter").get_nccl_version()', "nccl-probe")
    assert real_torch.run(code, source=source, reported=reported) == wanted


@pytest.mark.parametrize(
    "check",
    [
        "nvcc_major != torch_major or nvcc_minor != torch_minor",
        "(nvcc_version != torch_version)",
    ],
)
def test_only_a_major_cuda_mismatch_stays_an_error(check, recwarn):
    code = f"if {check}:\n    raise OSError('does not match the version used to compile')"

    def run(nvcc):
        scope = {"torch_version": "12.4", "torch_major": "12", "torch_minor": "4"}
        scope |= {"nvcc_version": nvcc, "nvcc_major": nvcc[:2], "nvcc_minor": nvcc[3:]}
        exec(patched(code, "cuda-minor-check"), scope)
        return len(recwarn)

    assert (run("12.4"), run("12.8")) == (0, 1)
    with pytest.raises(OSError, match="does not match"):
        run("13.4")


@pytest.mark.parametrize("lacking", [None, ".git", "git", "need"])
def test_git_runs_only_where_it_can_and_must(tmp_path, monkeypatch, lacking):
    git = tmp_path / "git"
    if lacking != "git":
        git.write_text(f'#!/bin/sh\n: > "{tmp_path}/ran"\n')
        git.chmod(0o755)
    if lacking != ".git":
        (tmp_path / ".git").mkdir()
    (tmp_path / "vendor" / ("include" if lacking == "need" else "")).mkdir(parents=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    code = patched('run(["git", "submodule", "update", "--init", "vendor"])', "submodule-update")
    exec(code, {"run": subprocess.run, "__file__": str(tmp_path / "setup.py")})
    assert (tmp_path / "ran").exists() == (lacking is None)
