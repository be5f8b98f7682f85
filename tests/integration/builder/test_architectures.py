"""A wheel's name, its record and a match say what its modules hold."""

import pytest

from support.odd_packages import answering, odd_tree
from support.trees import KERNEL

FILES = {
    "csrc/a.cpp": answering("value()", "int value();"),
    "csrc/k.cu": KERNEL % {"name": "value", "value": 9},
}
SETUP_PY = """
import torch
flags = {"cxx": [], "nvcc": [%s]}
odd(ext_modules=[CUDAExtension("odd._C", ["csrc/a.cpp", "csrc/k.cu"], extra_compile_args=flags)])
"""


def test_a_setup_py_that_builds_for_the_one_gpu_that_it_sees(user, tmp_path):
    flag = (
        '"-gencode=arch=compute_{0}{1},code=sm_{0}{1}".format(*torch.cuda.get_device_capability())'
    )
    tree = odd_tree(tmp_path, SETUP_PY % flag, FILES)
    run = user.build(tree, "--package", "odd", "--arch", "A100,H100").refused("arch-missing", 3)
    assert "none for 8.0" in run.stderr
    assert "Compiling" not in run.stderr


@pytest.mark.exhaustive
def test_what_no_flag_shows_is_found_in_the_binary(user, tmp_path):
    setup_py = """
    os.system("nvcc $(cat flags) -Xcompiler=-fPIC -c docs/k.cu")
    odd(ext_modules=[CUDAExtension("odd._C", ["csrc/a.cpp"], extra_objects=["k.o"])])
    """
    files = {"csrc/a.cpp": FILES["csrc/a.cpp"], "docs/k.cu": FILES["csrc/k.cu"]}
    tree = odd_tree(tmp_path, setup_py, files | {"flags": "-arch=sm_80"})
    run = user.build(tree, "--package", "odd", "--arch", "9.0").refused("arch-missing", 3)
    assert "gets code for 8.0" in run.stderr


@pytest.mark.exhaustive
def test_a_limit_of_its_own_shows_in_the_name(user, tmp_path):
    tree = odd_tree(tmp_path, SETUP_PY % '"-gencode=arch=compute_90,code=sm_90"', FILES)
    options = ("--package", "odd", "--arch", "8.0,9.0")
    run = user.build(tree, *options).succeeded()
    assert ".torch2.16.sm90.h" in run.wheel.name
    assert (run.json["arch"], "its own limit" in run.stderr) == (["9.0"], True)
    assert user.build(tree, *options).succeeded().json["cache"] == "hit"
    other = user.build(tree, "--package", "odd", "--arch", "8.6", "--dry-run").succeeded()
    assert other.json["cache"] == "miss"
