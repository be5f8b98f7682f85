"""Broken on purpose: see README.md."""

import glob
import os
import re
import subprocess
import sys

import torch
from packaging.version import Version
from setuptools import find_packages, setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

HERE = os.path.dirname(os.path.abspath(__file__))


def get_cuda_bare_metal_version(toolkit):
    banner = subprocess.check_output([toolkit + "/bin/nvcc", "--version"]).decode()
    return Version(re.search(r"release (\d+\.\d+)", banner).group(1))


def with_kernels(name, sources, *nvcc_flags):
    flags = {"cxx": ["-O3"], "nvcc": ["-O3", "-lineinfo", "--use_fast_math", *nvcc_flags]}
    return CUDAExtension(
        name, sources, include_dirs=[os.path.join(HERE, "csrc")], extra_compile_args=flags
    )


nvcc_version = get_cuda_bare_metal_version(CUDA_HOME)
modules = []

if "--cpp_ext" in sys.argv:
    sys.argv.remove("--cpp_ext")
    modules.append(CppExtension("apex_C", ["csrc/flatten.cpp"]))

if "--cuda_ext" in sys.argv:
    sys.argv.remove("--cuda_ext")
    torch_version = Version(torch.version.cuda)
    if nvcc_version != torch_version:
        raise RuntimeError("This nvcc does not match the version used to compile torch.")
    modules.append(with_kernels("amp_C", ["csrc/amp_C.cpp", *glob.glob("csrc/multi_tensor_*.cu")]))
    modules.append(
        with_kernels(
            "fused_layer_norm_cuda",
            ["csrc/layer_norm.cpp", "csrc/layer_norm_kernel.cu"],
            "-gencode",
            "arch=compute_70,code=sm_70",
        )
    )

if "--xentropy" in sys.argv:
    sys.argv.remove("--xentropy")
    modules.append(with_kernels("xentropy_cuda", sorted(glob.glob("apex/contrib/csrc/xentropy/*"))))

setup(
    name="apex",
    version="0.1",
    packages=find_packages(),
    ext_modules=modules,
    cmdclass={"build_ext": BuildExtension} if modules else {},
)
