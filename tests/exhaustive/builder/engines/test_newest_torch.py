"""The shortcuts hold under the newest headers, for a tree with apex's habits."""

import os

from support.builds import phases_run
from support.downloading import user  # noqa: F401
from support.trees import edit, light_tree

NEWEST = os.environ.get("APEX_BUILD_TEST_NEWEST_TORCH", "2.16")
HABITS = """
#include <ATen/ATen.h>
#include <ATen/AccumulateType.h>
#include <ATen/cuda/CUDAContext.h>
template <typename T> __device__ bool is_aligned(T* p) { return (uint64_t)p % 16 == 0; }
"""


def test_files_are_joined_and_another_architecture_adds_only_device_code(user, tmp_path):
    tree = light_tree(tmp_path / "tree")
    for name in ("adam", "scale", "axpby"):
        kernel = f"__global__ void {name}_kernel(int* p) {{ *p = is_aligned(p); }}\n"
        launch = f"int {name}() {{ {name}_kernel<<<1, 1>>>(nullptr); return 2; }}\n"
        (tree / f"csrc/multi_tensor_{name}.cu").write_text(HABITS + kernel + launch)
    edit(tree / "setup.py", '"arch=compute_70,code=sm_70"', '"arch=compute_90,code=sm_90"')
    options = ("--torch", NEWEST, "--ext", "cuda_ext", "--jobs", "1", "-v")
    first = user.build(tree, *options, "--arch", "9.0")
    # One unit for the three, and one for the layer norm, which includes nothing of torch's.
    assert phases_run(first).count("host") == 2 and "alone" not in first.stderr
    second = user.build(tree, *options, "--arch", "8.0;9.0")
    assert phases_run(second).count("cicc") == phases_run(second).count("ptxas") == 1
    assert set(phases_run(second)) == {"cicc", "ptxas"}
