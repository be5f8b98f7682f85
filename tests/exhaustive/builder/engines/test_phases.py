"""nvcc's phases give what nvcc would, also where they are hard to take apart."""

import os
import zipfile

import pytest
from same_kernels import compare

from apex_build.core.toolchain import Toolkit
from apex_build.toolchain.compilers.toolkits import find_toolkits
from support.builds import phases_run
from support.runs import TARGET, User
from support.toolchains import toolkit_with, write
from support.trees import answers, edit, joinable_tree

EXT = ("--ext", "cuda_ext", "--jobs", "1")
MODULES = ("amp_C", "fused_layer_norm_cuda")


def test_parts_of_one_unit_have_the_reference_engines_kernels(user, tmp_path):
    tree = joinable_tree(tmp_path / "tree")
    reference, fast = (
        user.build(tree, *EXT, "--arch", "8.0;9.0", "--engine", engine).succeeded().wheel
        for engine in ("reference", "fast")
    )
    assert compare(reference, fast, TARGET) == (4, 2, [])


@pytest.mark.parametrize(
    ("include", "code"),
    [
        ("", "int archs[] = {__CUDA_ARCH_LIST__}; return archs[1];"),
        (
            "#include <cub/util_type.cuh>\n",
            'return __builtin_strstr(typeid(cub::NullType).name(), "_800_900") ? 900 : 0;',
        ),
    ],
    ids=["itself", "through CUB"],
)
def test_code_that_reads_the_list_of_architectures_sees_the_real_one(include, code, user, tmp_path):
    tree = joinable_tree(tmp_path / "tree")
    edit(tree / "csrc/multi_tensor_adam.cu", "return 2;", code)
    edit(tree / "csrc/multi_tensor_adam.cu", "static __global__", f"{include}static __global__")
    run = user.build(tree, *EXT, "--arch", "8.0;9.0").succeeded()
    assert answers(run, tmp_path / "out", "amp_C") == ["900"]


def test_the_times_of_headers_do_not_reach_the_line_tables(user, tmp_path):
    tree, header = joinable_tree(tmp_path / "tree"), tmp_path / "library/share.h"
    write(header, "inline __device__ int share(int x) {\n  return 1000 / x;\n}\n")
    edit(
        tree / "csrc/multi_tensor_adam.cu",
        "static __global__",
        f'#include "{header}"\nstatic __global__',
    )
    edit(tree / "csrc/multi_tensor_adam.cu", "1.f / *values", "share(*values)")
    edit(tree / "setup.py", '"-lineinfo"', '"-lineinfo", "--no-compress"')
    wheels = []
    for time in (10**9, 2 * 10**9):
        os.utime(header, (time, time))
        run = User(tmp_path / str(time)).build(tree, *EXT, "--arch", "9.0").succeeded()
        wheels.append(run.wheel.read_bytes())
    assert wheels[0] == wheels[1]
    with zipfile.ZipFile(run.wheel) as wheel:
        assert any(b"share.h" in wheel.read(name) for name in wheel.namelist() if "amp_C" in name)


def test_an_nvcc_whose_stubs_are_not_understood_is_called_whole(user, tmp_path):
    real = next(each.home for each in find_toolkits() if isinstance(each, Toolkit))
    sed = 'sed -i s/__nv_cudaEntityRegisterCallback/other/g "$a"'
    rename = f"for a; do case $a in *.stub.c) {sed};; esac; done"
    cuda = toolkit_with(
        real, tmp_path / "cuda", cicc=f'{real}/nvvm/bin/cicc "$@" || exit\n{rename}'
    )
    run = user.build(joinable_tree(tmp_path / "tree"), *EXT, "--arch", "9.0", "--cuda-home", cuda)
    assert "calling nvcc whole, as it registers kernels in an unknown way" in run.stderr
    assert phases_run(run).count("nvcc") == 2 and "torch compiles" not in run.stderr
    assert answers(run, tmp_path / "out", *MODULES) == ["2", "3"]
