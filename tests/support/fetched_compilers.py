"""Builds small programs, which need no torch, with compilers that were really downloaded."""

import os
import re
import subprocess
import sys
from dataclasses import replace

from elftools.elf.elffile import ELFFile

from apex_build.core.target import Runtime
from apex_build.core.toolchain import CompilerOptions
from apex_build.toolchain.compilers.bounds import tabled_archs
from apex_build.toolchain.compilers.choice import MANAGED
from apex_build.toolchain.compilers.provision import provide
from apex_build.toolchain.compilers.selection import choose
from support.toolchains import write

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
    return provide(choice, interpreter, offline=False, log=log)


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


def call(module, argument, python=sys.executable, **variables):
    code = f"import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer({argument}))"
    return subprocess.check_output([python, "-c", code, module], text=True, env=BARE | variables)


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


def check_builds_a_kernel(cuda, interpreter, tmp_path, log):
    torch = with_libraries_beside_torch(interpreter, cuda, tmp_path / "nvidia")
    toolchain = toolchain_for(torch, log, cuda=True, toolchain="managed")
    toolkit = toolchain.cuda
    assert (toolkit.release, toolkit.origin, toolchain.cxx.managed) == (cuda, MANAGED, True)
    assert toolkit.archs == tabled_archs(cuda)
    assert (
        choose(CompilerOptions(toolchain="managed", offline=True), torch, cuda=True).downloads == ()
    )

    (tmp_path / "cuda").symlink_to(toolkit.home)
    includes = [f"-I{folder}" for folder in toolkit.include_dirs]
    flags = ["-ccbin", toolchain.cxx.path, "-arch=sm_80", "-Xcompiler=-fPIC", *includes]
    command = [tmp_path / "cuda/bin/nvcc", *flags, "-c", write(tmp_path / "kernel.cu", KERNEL)]
    subprocess.run(command, check=True, cwd=tmp_path, env={"PATH": os.defpath})
    (runtime,) = (
        d
        for d in toolkit.library_dirs
        if any(d.glob("libcudart.so.*")) and toolkit.home in d.parents
    )
    module = link(toolchain, tmp_path / "kernel.o", min(runtime.glob("libcudart.so.*")))
    major, minor = map(int, cuda.split("."))
    assert call(module, None, LD_LIBRARY_PATH=runtime) == f"{major * 1000 + minor * 10}\n"
    assert rpaths(module) == []
