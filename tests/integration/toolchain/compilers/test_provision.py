"""Real downloads, proven on small programs that need no torch."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from apex_build.core import home
from apex_build.core.arch import arch_list
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Runtime
from apex_build.packages.extensions import Extensions
from apex_build.pipeline.options import Request
from apex_build.pipeline.plan import make_plan
from apex_build.toolchain import gpus
from apex_build.toolchain.download import conda
from support.cuda_mirror import cuda_11_8
from support.fetched_compilers import (
    build_library_user,
    call,
    check_builds_a_kernel,
    needs,
    rpaths,
    toolchain_for,
    with_libraries_beside_torch,
)
from support.toolchain_fixtures import TOOLKIT_FILES
from support.toolchains import script, write
from support.web import serving


def test_a_module_from_the_fetched_gxx_is_portable(kept_home, interpreter, tmp_path, log):
    toolchain = toolchain_for(interpreter, log, cuda=False, toolchain="managed")
    module = build_library_user(toolchain, interpreter, tmp_path)
    assert rpaths(module) == []
    assert interpreter.runtime.shortfalls(needs(module)) == []
    assert Runtime(glibc="2.17").shortfalls(needs(module)) == []
    assert call(module, 42, interpreter.executable) == "42 0.5\n0\n"


@pytest.mark.exhaustive
def test_a_module_runs_on_a_libstdcxx_older_than_any_gcc_that_torch_takes(
    kept_home, interpreter, tmp_path, log
):
    """RHEL 8's case: its libstdc++ is gcc 8's."""
    options = {"offline": False, "log": log, "purpose": "libstdc++ 8"}
    old = home.fill_once(
        home.area("toolchains") / "libstdcxx-8",
        lambda folder: conda.create_prefix(folder, ["libstdcxx-ng=8"], **options),
    )
    start = f'LD_LIBRARY_PATH="{old}/lib" exec "{interpreter.executable}" "$@"'
    runtime = Runtime("2.28", "3.4.25", "1.3.11")
    target = replace(interpreter, executable=script(tmp_path / "python", start), runtime=runtime)
    module = build_library_user(
        toolchain_for(target, log, cuda=False, toolchain="managed"), target, tmp_path
    )
    assert runtime.shortfalls(needs(module)) == []
    assert call(module, 42, target.executable) == "42 0.5\n0\n"


@pytest.mark.parametrize("version", ["13.0.88", "12.4.131"])
def test_a_missing_header_is_fetched(version, kept_home, machine, log):
    toolkit = machine.toolkit(version, without=("cuda_profiler_api.h",))
    write(toolkit / "include/curand_kernel.h")
    machine.gcc("12.2.0")
    torch = machine.torch("2.14.1", version[:4])
    found = toolchain_for(torch, log, cuda=True, cuda_home=toolkit).cuda
    assert found.include_dirs[0] == toolkit / "include"
    (header,) = (
        d / "cuda_profiler_api.h"
        for d in found.include_dirs
        if (d / "cuda_profiler_api.h").exists()
    )
    assert "cudaProfilerStart" in header.read_text()


def test_a_download_that_does_not_run_is_not_kept(registry, machine, tmp_path, log):
    registry.add_wheel("cuda-toolkit", "13.0.1", {"nvidia/cu13/bin/nvcc": "#!/bin/sh\nexit 1\n"})
    machine.gcc("12.2.0")
    torch = with_libraries_beside_torch(
        machine.torch("2.14.1", "13.0"), "13.0", tmp_path / "nvidia"
    )
    with pytest.raises(ApexBuildError) as caught:
        toolchain_for(torch, log, cuda=True)
    assert caught.value.finding.id == "toolchain-broken"
    assert caught.value.finding.fix.startswith("Nothing was kept.")
    assert not list(home.items())


def test_an_nvcc_beyond_the_table_is_fetched_and_asked(registry, machine, tmp_path):
    answers = "case $1 in --version) echo 'release 13.9, V13.9.1';; --list*) echo sm_70;; esac"
    files = {f"nvidia/cu13/{name}": "" for name in TOOLKIT_FILES}
    files["nvidia/cu13/bin/nvcc"] = f"#!/bin/sh\n{answers}\n"
    registry.add_wheel("cuda-toolkit", "13.9.1", files)
    machine.gcc("17.1.0")
    torch = with_libraries_beside_torch(machine.torch("2.30.0", "13.9"), "13.9", tmp_path / "nv")
    request = Request.parse({"arch": "7.0", "cxx": "g++"})
    resolved = SimpleNamespace(archs=gpus.resolve_archs(request.arch, partition=None))
    for may_fetch in (False, True):
        plan = make_plan(request, resolved, torch, Extensions(("cuda_ext",)), may_fetch=may_fetch)
        assert arch_list(plan.archs) == "7.0"
    assert arch_list(plan.compilers.archs) == "7.0"


@pytest.mark.parametrize("cuda", ["13.0", "12.4"])
@pytest.mark.exhaustive
def test_a_fetched_nvcc_and_gxx_build_a_kernel(cuda, kept_home, interpreter, tmp_path, log):
    check_builds_a_kernel(cuda, interpreter, tmp_path, log)


@pytest.mark.exhaustive
def test_cuda_11_from_a_mirror_builds_a_kernel(kept_home, cuda_mirror, interpreter, tmp_path, log):
    with serving(cuda_11_8(home.root(), libraries=False)) as url:
        cuda_mirror(url)
        old = replace(interpreter, target=replace(interpreter.target, torch="2.1.2"))
        check_builds_a_kernel("11.8", old, tmp_path, log)
