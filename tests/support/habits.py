"""A tree with apex's habits, and the number of steps that it should take."""

from support.builds import phases_run
from support.trees import edit, light_tree

KERNEL = """
#include <ATen/ATen.h>
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
#if __has_include(<cuda_profiler_api.h>)
#include <cuda_profiler_api.h>
#endif
template <typename T> __device__ bool is_aligned(T* p) { return (uint64_t)p % 16 == 0; }
__global__ void NAME_kernel(int* p) { *p = is_aligned(p) + std::exp(1.f) + sqrt(2.f); }
int NAME() { NAME_kernel<<<1, 1>>>(nullptr); return 2; }
"""
FILES = {"multi_tensor_adam": "adam", "multi_tensor_axpby": "axpby", "layer_norm_kernel": "other"}


def check_shortcuts(user, folder, *options):
    """Two modules, whose flags differ only for the device."""
    tree = light_tree(folder)
    for file, name in FILES.items():
        (tree / f"csrc/{file}.cu").write_text(KERNEL.replace("NAME", name))
    edit(tree / "csrc/layer_norm.cpp", "norm()", "other()")
    edit(tree / "setup.py", '"--use_fast_math", *nvcc_flags', "*nvcc_flags")
    old = '"-gencode",\n            "arch=compute_70,code=sm_70"'
    edit(tree / "setup.py", old, '"--use_fast_math"')
    options += ("--ext", "cuda_ext", "--jobs", "1", "-v")
    first = user.build(tree, *options, "--arch", "9.0")
    kernels = ["cicc", "cicc", "ptxas", "ptxas"]
    assert phases_run(first) == sorted([*kernels, "cudafe++", "host", "C++", "C++"]), first.stderr
    assert phases_run(user.build(tree, *options, "--arch", "8.0;9.0")) == kernels
