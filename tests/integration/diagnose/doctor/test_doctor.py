import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from apex_build.builder.verification.fatbin import DeviceCode
from apex_build.core.arch import Arch
from apex_build.diagnose.doctor import environment_info
from apex_build.packages.apex.revisions import choose
from apex_build.packages.apex.revisions.history import CORE
from apex_build.toolchain.gpus import Gpu
from support import records

PYRAMID = {"apex/views.py": "", "apex/forms.py": ""}
# The least that makes a module, without Python's headers.
MODULE = """
extern "C" void *PyModule_Create2(void *, int);
static struct { long head[5]; const char *name, *doc; long size; void *rest[5]; } definition =
    {{1}, "amp_C", 0, -1};
extern "C" void *PyInit_amp_C() { BODY; return PyModule_Create2(&definition, 1013); }
"""


def compile_amp_c(env, body="", prelude="", compiler=("g++", "-fPIC"), suffix="cpp"):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    source = env.site.parent / f"module.{suffix}"
    source.write_text(prelude + MODULE.replace("BODY", body))
    subprocess.run([*compiler, "-shared", source, "-o", env.site / "amp_C.so"], check=True)


def snapshot(folder):
    """Without the tool's own home, where it remembers that the toolkit works."""
    paths = (path for path in folder.rglob("*") if not path.is_relative_to(folder / "home"))
    return {path: path.lstat().st_mtime_ns for path in paths}


def test_a_sound_environment_has_no_finding_and_is_left_as_it_was(env, real, tmp_path):
    env.install_apex("import torch; print('{noise', end='')")
    before = snapshot(tmp_path)
    text = env.text()
    assert env.status == 0
    assert real.target.torch in text
    assert "amp_C: imports" in text
    assert snapshot(tmp_path) == before


def test_without_apex_it_says_how_to_install(env):
    env.install_torch()
    assert f"apex-build --python {env.python} --ext cpp_ext,cuda_ext --install" in env.text()


def test_the_pyramid_apex_is_found_without_torch_and_without_running_it(env):
    (env.site / "torch.pth").unlink()
    env.install_apex("open('ran', 'w')", modules=(), version="0.9.10.dev0")
    env.write(PYRAMID)
    findings = env.findings()
    assert list(findings) == ["wrong-pypi-apex", "torch-missing"]
    assert f"{env.python} -m pip uninstall -y apex" in findings["wrong-pypi-apex"]["fix"]
    assert "--ref 25.04" in findings["wrong-pypi-apex"]["fix"]


def test_a_python_only_apex_is_rebuilt_with_the_packages_that_it_has(env):
    env.install_torch()
    env.install_apex(modules=())
    env.write({"apex/amp/__init__.py": "", "amp_C.cpython-37m-x86_64-linux-gnu.so": ""})
    finding = env.findings()["extension-missing"]
    assert "--ref 25.04 --ext cpp_ext,cuda_ext --install" in finding["fix"]
    assert finding["evidence"][1].endswith("is for another Python")


@pytest.mark.parametrize("cuda", ["10.2", "11.1"])
def test_on_an_old_torch_the_revision_is_the_one_that_a_build_would_choose(env, real, cuda):
    env.install_torch(version="1.8.1", cuda=cuda)
    env.install_apex(modules=())
    env.write({"apex/amp/__init__.py": "", "apex/transformer/__init__.py": ""})
    chosen = choose(replace(real.target, torch="1.8.1", cuda=cuda), CORE)
    assert f"--ref {chosen.name} " in env.findings()["extension-missing"]["fix"]


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        ({"apex/apex/__init__.py": ""}, False),
        ({"apex/__init__.py": ""}, True),
        ({"apex.py": ""}, True),
    ],
)
def test_a_shadow_in_the_working_folder(env, tmp_path, files, installed):
    env.install_torch()
    if installed:
        env.install_apex()
    env.write(files, tmp_path / "work")
    first = next(iter(env.findings().values()))
    assert first["id"] == "import-shadowed"
    assert str(tmp_path / "work" / "apex") in first["cause"]


def test_a_clone_beside_an_installed_apex_shadows_nothing(env, tmp_path):
    env.install_torch()
    env.install_apex()
    env.write({"apex/apex/__init__.py": ""}, tmp_path / "work")
    assert env.findings() == {}


def test_a_shadow_on_pythonpath(env, tmp_path, monkeypatch):
    env.install_torch()
    env.install_apex()
    env.write({"apex/__init__.py": ""}, tmp_path / "checkout")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "checkout"))
    assert next(iter(env.findings())) == "import-shadowed"


@pytest.mark.parametrize("kind", ["egg-link", "editable"])
def test_a_development_install_is_one_install(env, tmp_path, kind):
    env.install_torch()
    checkout = tmp_path / "checkout"
    env.write({"apex/__init__.py": "", "apex.egg-info/PKG-INFO": ""}, checkout)
    env.write({"amp_C.py": "", "fused_layer_norm_cuda.py": ""}, checkout)
    link = {"apex.egg-link": f"{checkout}\n."}
    editable = {
        "apex-0.1.dist-info/direct_url.json": json.dumps(
            {"url": checkout.as_uri(), "dir_info": {"editable": True}}
        )
    }
    env.write({"apex.pth": str(checkout), **(link if kind == "egg-link" else editable)})
    assert env.findings() == {}


def test_an_old_egg_alone_and_beside_a_wheel(env):
    env.install_torch()
    env.write({"apex-0.1-py3.8-linux-x86_64.egg/apex/__init__.py": ""})
    assert "leftover-install" in env.findings()
    env.install_apex()
    evidence = env.findings()["duplicate-install"]["evidence"]
    assert [line.rpartition(": ")[2] for line in evidence] == ["not in use", "in use"]


def test_an_extension_for_another_torch(env):
    env.install_torch()
    env.install_apex(modules=("fused_layer_norm_cuda", "xentropy_cuda"))
    compile_amp_c(env, "c10::gone()", prelude="namespace c10 { void gone(); }")
    finding = next(iter(env.findings().values()))
    assert finding["id"] == "abi-mismatch"
    assert "undefined symbol: _ZN3c104goneEv" in finding["evidence"][0]
    assert f"--python {env.python} --ext cpp_ext,cuda_ext,xentropy" in finding["fix"]


def test_the_record_tells_of_another_torch_although_all_imports(env, real):
    env.install_torch()
    env.install_apex()
    record = replace(records.make_record(), target=replace(real.target, torch="2.1.0"))
    env.write({"apex-0.1.dist-info/apex_build.json": json.dumps(record.to_json())})
    assert "built for torch 2.1.0" in env.findings()["abi-mismatch"]["cause"]


@pytest.mark.parametrize(
    ("line", "words"),
    [("git_version = 'e0e0'", "5c488690, not e0e0"), ("debug = True", "not a debug build")],
)
def test_the_record_tells_of_another_build_of_the_same_torch(env, line, words):
    env.install_torch()
    env.install_apex()
    record = records.make_record(target=replace(records.TARGET, torch="2.9.0", cxx11_abi=False))
    env.write({"apex-0.1.dist-info/apex_build.json": json.dumps(record.to_json())})
    assert "abi-mismatch" not in env.findings()
    env.write({"torch/version.py": f"__version__ = '2.9.0'\ncuda = '13.0'\n{line}\n"})
    assert words in env.findings()["abi-mismatch"]["cause"]


def test_an_import_error_goes_through_the_diagnoses(env):
    env.install_torch()
    env.install_apex("from torch._six import string_classes")
    assert f"apex-build patch {env.site / 'apex'}" in env.findings()["torch-six"]["fix"]


def test_a_crashing_extension_does_not_hide_the_next(env):
    env.install_torch()
    env.install_apex()
    compile_amp_c(env, "*(volatile int *)0 = 1")
    text = env.text()
    assert "`import amp_C` ends Python with SIGSEGV" in text
    assert "fused_layer_norm_cuda: imports" in text


@pytest.mark.parametrize(
    ("code", "id", "evidence"),
    [
        ("import time\ntime.sleep(600)", "import-hung", 'apex/__init__.py", line 2'),
        ("import os; print('bye', flush=True); os._exit(0)", "import-crashed", "bye"),
        ("raise SystemExit('no')", "import-failed", "SystemExit: no"),
        ("""raise OSError('"https://host/x?key=1" is gone')""", "import-failed", "is gone"),
    ],
)
def test_an_apex_that_never_returns(env, code, id, evidence):
    env.install_torch()
    env.install_apex(code)
    assert evidence in "\n".join(env.findings("--timeout", "2")[id]["evidence"])


@pytest.mark.parametrize(
    ("torch", "id"),
    [
        ({"code": "import os; os.abort()"}, "torch-broken"),
        ({"code": "while True: pass"}, "torch-broken"),
        ({"code": "import absent"}, "torch-broken"),
        ({"cuda": None}, "cpu-torch"),
        ({"cuda": None, "hip": "6.2"}, "rocm"),
        ({"distributed": False}, "distributed-unavailable"),
    ],
)
def test_a_torch_that_is_at_fault(env, torch, id):
    env.install_torch(**torch)
    env.install_apex("import torch")
    findings = env.findings("--timeout", "2")
    assert next(iter(findings)) == id
    assert not any(name.startswith("import-") for name in findings)


def test_device_code_is_held_against_the_gpus(env, monkeypatch):
    env.install_torch()
    env.install_apex()
    nvcc = ("nvcc", "-Xcompiler=-fPIC", "-gencode=arch=compute_80,code=sm_80")
    compile_amp_c(env, prelude="__global__ void kernel() {}", compiler=nvcc, suffix="cu")
    monkeypatch.setattr("apex_build.toolchain.gpus.visible_gpus", lambda: (Gpu("A10", Arch(8, 6)),))
    assert env.findings() == {}
    monkeypatch.setattr(
        "apex_build.toolchain.gpus.visible_gpus", lambda: (Gpu("H100", Arch(9, 0)),)
    )
    assert env.findings()["no-kernel-image"]["evidence"] == ["amp_C holds sm_80"]


@pytest.mark.parametrize(
    ("gpu", "driver", "ptx", "evidence"),
    [
        ("9.0", "12.2", True, "a driver for CUDA 12.2 cannot compile PTX from 13.0"),
        ("9.0", "13.0", True, None),
        ("9.0", None, True, None),
        ("8.7", "13.0", False, "amp_C holds sm_80"),
    ],
)
def test_ptx_and_jetsons(env, monkeypatch, gpu, driver, ptx, evidence):
    env.install_torch()
    env.install_apex()
    code = DeviceCode(frozenset([Arch(8, 0)]), frozenset([Arch(8, 0)] * ptx))
    gpus = (Gpu("GPU", Arch.parse(gpu)),)
    monkeypatch.setattr(environment_info, "_device_code", lambda files: {"amp_C": (code,)})
    monkeypatch.setattr("apex_build.toolchain.gpus.visible_gpus", lambda: gpus)
    monkeypatch.setattr("apex_build.toolchain.gpus.driver_cuda", lambda: driver)
    found = env.findings().get("no-kernel-image", {}).get("evidence", [])
    assert [line.endswith(evidence) for line in found] == ([True] if evidence else [])


def test_an_old_driver_and_a_wrong_cuda_home(env, monkeypatch, tmp_path):
    env.install_torch()
    monkeypatch.setattr("apex_build.toolchain.gpus.driver_version", lambda: "535.104.05")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert {"driver-too-old", "cuda-home-wrong"} <= set(env.findings())


def test_evidence_is_apexs_own_frames_and_the_error(env):
    env.install_torch()
    env.install_apex("ratio = 1 / 0")
    frame, *rest = env.findings()["import-failed"]["evidence"]
    assert "apex/__init__.py" in frame
    assert rest == ["ratio = 1 / 0", "ZeroDivisionError: division by zero"]


def test_markdown_holds_no_user_name_or_token(env, monkeypatch):
    monkeypatch.setenv("USER", "quokka")
    monkeypatch.setenv("SERVICE_TOKEN", "opensesame99")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/lustre/quokka/lib:/home/wombat/lib")
    env.install_torch()
    secrets = "opensesame99 hf_" + "a" * 30 + " https://u:swordfish@host/x password=marmalade"
    env.install_apex(f"raise OSError('{secrets}')")
    text = env.text("--markdown")
    assert "/lustre/USER/lib:/home/USER/lib" in text
    assert "#### import-failed" in text
    for secret in ("quokka", "wombat", "opensesame", "hf_a", "swordfish", "marmalade"):
        assert secret not in text


@pytest.mark.parametrize("options", [["--timeout", "0"], ["--python", "/absent/python"]])
def test_wrong_options_are_status_2(env, options):
    env.text(*options)
    assert env.status == 2


@pytest.mark.parametrize(
    ("origin", "options"),
    [
        (
            {"url": "https://me:s3cret@example.org/fork", "vcs_info": {"commit_id": "abc"}},
            "--source https://example.org/fork --ref abc",
        ),
        ({"url": "file:///", "dir_info": {}}, "--source /"),
        ({"url": "https://github.com/NVIDIA/apex", "vcs_info": {"commit_id": "a"}}, "--ref 25.04"),
    ],
)
def test_an_apex_that_pip_built_is_rebuilt_from_its_own_source(env, origin, options):
    env.install_torch()
    env.install_apex(modules=())
    env.write(
        {"apex/amp/__init__.py": "", "apex-0.1.dist-info/direct_url.json": json.dumps(origin)}
    )
    assert f"{env.python} {options} --ext" in env.findings()["extension-missing"]["fix"]


def test_the_fix_for_another_gpu_keeps_the_present_architectures(env, monkeypatch):
    env.install_torch()
    env.install_apex()
    code = DeviceCode(machine=frozenset([Arch(8, 0)]), ptx=frozenset())
    monkeypatch.setattr(
        "apex_build.diagnose.doctor.environment_info.device_code", lambda _: (code,)
    )
    monkeypatch.setattr("apex_build.toolchain.gpus.visible_gpus", lambda: (Gpu("H", Arch(9, 0)),))
    assert " --arch 8.0,9.0 " in env.findings()["no-kernel-image"]["fix"]
