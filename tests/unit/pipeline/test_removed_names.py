"""What no rule repairs stops a build, but only if the compiler is sure to meet it."""

from types import SimpleNamespace

import pytest
from packaging.version import Version

from apex_build.core.arch import Arch
from apex_build.core.errors import UnsupportedError
from apex_build.pipeline.removed_names import refuse_removed_names
from support.rules import write_tree

TENSOR = "void fill(THCudaTensor *out);\n"
TEXTURE = "texture<float, 2> image;\n"
SHUFFLE = "__device__ float next(float x) {\n  return __shfl_down(x, 1);\n}\n"


def check(root, source, header="", torch="2.16.0", cuda="13.2", arch="9.0"):
    write_tree(root / "src", {"k.cu": source, "include/old.h": header})
    module = SimpleNamespace(sources=["src/k.cu", "src/later.cu"], include_dirs=["src/include"])
    module.archs = [Arch.parse("6.0"), Arch.parse(arch)]
    workspace = SimpleNamespace(
        root=root,
        toolchain=SimpleNamespace(cuda=cuda and SimpleNamespace(release=cuda)),
        interpreter=SimpleNamespace(target=SimpleNamespace(torch_release=Version(torch))),
    )
    try:
        refuse_removed_names(SimpleNamespace(modules=[module]), workspace)
    except UnsupportedError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("source", "cause", "older"),
    [
        (f"#define A \\\n 1\n{TENSOR}", "k.cu:3 uses THCudaTensor, which torch 2.16.0", "1.9"),
        ("\ufeff// old\r\n" + TEXTURE, "k.cu:2 uses texture, which CUDA 13.2", "2.0"),
        ("cub::GridBarrier all;", "k.cu:1 uses cub::GridBarrier, which CUDA 13.2", "2.10"),
        ("int hz(cudaDeviceProp *p) { return p->clockRate; }", "k.cu:1 uses p->clockRate", "2.10"),
        ("void name(at::Dimname);", "k.cu:1 uses at::Dimname, which torch 2.16.0", "2.5"),
        ('#include "old.h"', "include/old.h:3 uses THCudaTensor, which torch", "1.9"),
    ],
)
def test_a_sure_use_is_refused_with_its_place_and_an_older_torch(tmp_path, source, cause, older):
    error = check(tmp_path, source, f"#ifndef OLD_H\n#define OLD_H\n{TENSOR}#endif\n")
    assert error.startswith(cause)
    assert f"--torch {older}," in error


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("", TENSOR),
        (f"#if OLD\n{TENSOR}#endif\n", ""),
        (f"#ifndef NEW\n{TENSOR}#endif\n", ""),
        ('#if OLD\n#include "old.h"\n#endif\n', TENSOR),
        (f"#define UNUSED \\\n{TENSOR}", ""),
        (f'// {TENSOR}auto text = "THCudaTensor *";', ""),
        (f'#include "old.h"\n{TENSOR}', "typedef at::Tensor THCudaTensor;"),
        ('#include "old.h"\ncub::GridBarrier all;', "namespace cub { class GridBarrier {}; }"),
        ("bool small = texture < limit;", ""),
        ("cudaDeviceProp all; int hz(Chip p) { return p.clockRate; }", ""),
        (f"template <class T>\n{SHUFFLE}", ""),
        (f'#include "old.h"\n{SHUFFLE}', "__device__ inline float __shfl_down(float, int);"),
    ],
)
def test_a_use_that_may_compile_is_left_to_the_compiler(tmp_path, source, header):
    assert check(tmp_path, source, header) is None


@pytest.mark.parametrize("cuda", ["11.8", None])
def test_a_stack_that_has_the_names_is_not_refused(tmp_path, cuda):
    assert check(tmp_path, TENSOR + TEXTURE, torch="1.10.2", cuda=cuda) is None


def test_a_shuffle_without_a_mask_is_refused_from_volta_on(tmp_path):
    source = f"template <class T> void other() {{\n}}\n{SHUFFLE}"
    assert check(tmp_path, source, cuda="12.6", arch="6.1") is None
    assert check(tmp_path, source, cuda="12.6", arch="7.0") == (
        "k.cu:4 uses __shfl_down, which compute capability 7.0 lacks and no rule replaces. "
        "Port the code and give --patch FILE."
    )
