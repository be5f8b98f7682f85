"""Real downloads, proven on small programs that need no torch."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from elftools.elf.elffile import ELFFile

from apex_build.core import home
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import ignore
from apex_build.core.target import Runtime
from apex_build.core.toolchain import CompilerOptions
from apex_build.toolchain.compilers import managed
from apex_build.toolchain.compilers.bounds import tabled_archs
from apex_build.toolchain.compilers.provision import provide
from apex_build.toolchain.compilers.selection import choose
from apex_build.toolchain.download import conda
from support.toolchains import script, write

KERNEL = """
#include <cuda_fp16.h>
#include <cuda_profiler_api.h>
__global__ void twice(__half* x) { x[threadIdx.x] = __float2half(2 * __half2float(*x)); }
extern "C" int answer(__half* x) { if (x) twice<<<1, 1>>>(x); return CUDART_VERSION; }
"""
LIBRARY_USER = """
#include <Python.h>
#include <condition_variable>
#include <iostream>
#include <memory>
#include <span>
#include <sstream>
#include <vector>

extern "C" int answer(int count) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable ready;
  auto numbers = std::make_shared<std::vector<int>>(count);
  ready.wait(lock, [&] { return numbers->size() == 42; });
  std::stringstream text;
  text << std::span(*numbers).size() << ' ' << 0.5;
  try {
    std::rethrow_exception(std::make_exception_ptr(std::runtime_error(text.str())));
  } catch (const std::exception& error) {
    std::cout << std::string(error.what()) << std::endl;
  }
  return 0;
}
"""
BARE = {"PATH": "/absent"}  # no compiler, assembler or linker of the system's can help out


def toolchain_for(interpreter, log, *, cuda, **options):
    choice = choose(CompilerOptions(**options), interpreter, cuda=cuda)
    return provide(choice, interpreter, offline=False, notify=ignore, log=log)


def link(toolchain, objects, *flags):
    module = objects.with_suffix(".so")
    command = [toolchain.cxx.path, "-shared", objects, *flags, "-o", module, *toolchain.link_flags]
    subprocess.run(command, check=True, env=BARE)
    return module


def build_library_user(toolchain, interpreter, folder):
    source = write(folder / "user.cpp", LIBRARY_USER)
    flags = ["-std=c++20", "-O1", "-fPIC", f"-I{interpreter.include_dir}", "-c", source]
    subprocess.run([toolchain.cxx.path, *flags], check=True, cwd=folder, env=BARE)
    return link(toolchain, folder / "user.o")


def call(module, argument, python=sys.executable):
    code = f"import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer({argument}))"
    return subprocess.check_output([python, "-c", code, module], text=True, env=BARE)


def rpaths(module):
    with module.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags()
        return [tag for tag in tags if tag.entry.d_tag in ("DT_RPATH", "DT_RUNPATH")]


def needs(module):
    with module.open("rb") as file:
        libraries = ELFFile(file).get_section_by_name(".gnu.version_r").iter_versions()
        names = " ".join(version.name for _, versions in libraries for version in versions)
    found = (re.findall(rf"{prefix}_([\d.]+)", names) for prefix in ("GLIBC", "GLIBCXX", "CXXABI"))
    return Runtime(*(max(each, key=lambda v: [*map(int, v.split("."))]) for each in found))


def with_libraries_beside_torch(interpreter, cuda, folder):
    """A torch for `cuda`, whose wheels spare the test a gigabyte of cuBLAS and the like."""
    for name in ("cublas_v2.h", "cusparse.h", "cusolverDn.h"):
        write(folder / ("cu13" if cuda.startswith("13") else "math") / "include" / name)
    target = replace(interpreter.target, cuda=cuda)
    return replace(interpreter, target=target, nvidia_dirs=(folder,))


@pytest.mark.parametrize(
    "cuda",
    [
        "13.0",
        "12.4",
        *(pytest.param(v, marks=pytest.mark.exhaustive) for v in ("12.1", "12.6", "12.8", "12.9")),
    ],
)
def test_a_fetched_nvcc_and_gxx_build_a_kernel(cuda, kept_home, interpreter, tmp_path, log):
    torch = with_libraries_beside_torch(interpreter, cuda, tmp_path / "nvidia")
    toolchain = toolchain_for(torch, log, cuda=True, toolchain="managed")
    toolkit = toolchain.cuda
    assert (toolkit.release, toolkit.managed, toolchain.cxx.managed) == (cuda, True, True)
    assert toolkit.archs == tabled_archs(cuda)
    assert (
        choose(CompilerOptions(toolchain="managed", offline=True), torch, cuda=True).downloads == ()
    )

    (tmp_path / "cuda").symlink_to(toolkit.home)
    includes = [f"-I{folder}" for folder in toolkit.include_dirs]
    flags = ["-ccbin", toolchain.cxx.path, "-arch=sm_80", "-Xcompiler=-fPIC", *includes]
    command = [tmp_path / "cuda/bin/nvcc", *flags, "-c", write(tmp_path / "kernel.cu", KERNEL)]
    subprocess.run(command, check=True, cwd=tmp_path, env={"PATH": os.defpath})
    libraries = [f"-L{folder}" for folder in toolkit.library_dirs]
    module = link(toolchain, tmp_path / "kernel.o", *libraries, "-lcudart_static", "-lrt", "-ldl")
    major, minor = map(int, cuda.split("."))
    assert call(module, None) == f"{major * 1000 + minor * 10}\n"
    assert rpaths(module) == []


def test_a_module_from_the_fetched_gxx_is_portable(kept_home, interpreter, tmp_path, log):
    toolchain = toolchain_for(interpreter, log, cuda=False, toolchain="managed")
    module = build_library_user(toolchain, interpreter, tmp_path)
    assert rpaths(module) == []
    assert interpreter.runtime.shortfalls(needs(module)) == []
    assert Runtime(glibc="2.17").shortfalls(needs(module)) == []
    assert call(module, 42, interpreter.executable) == "42 0.5\n0\n"


def test_a_module_runs_on_a_libstdcxx_older_than_any_gcc_that_torch_takes(
    kept_home, interpreter, tmp_path, log
):
    """RHEL 8's case: its libstdc++ is gcc 8's."""
    options = {"offline": False, "notify": ignore, "log": log, "purpose": "libstdc++ 8"}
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


@pytest.mark.exhaustive
@pytest.mark.parametrize("major", [11, 14])
def test_the_users_own_conda_gxx_gives_a_portable_module(major, interpreter, tmp_path, log):
    (download,) = (d for d in managed.gcc_releases(Runtime()) if d.version == str(major))
    home.fill_once(
        download.folder, lambda _: download.install(offline=False, notify=ignore, log=log)
    )
    toolchain = toolchain_for(interpreter, log, cuda=False, cxx=str(managed.gcc_path(download)))
    module = build_library_user(toolchain, interpreter, tmp_path)
    assert rpaths(module) == []
    assert interpreter.runtime.shortfalls(needs(module)) == []
    assert call(module, 42, interpreter.executable) == "42 0.5\n0\n"
    assert rpaths(link(replace(toolchain, link_flags=()), tmp_path / "user.o"))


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
