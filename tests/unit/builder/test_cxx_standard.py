"""A C++ standard is raised for the sources that include torch, and for no others."""

from types import SimpleNamespace

import pytest

from apex_build.resources.scripts.cxx_standard import raised_flags
from support.toolchains import write

OLD, NEW = ["-O3", "-std=c++17"], ["-O3", "-std=c++20"]


@pytest.mark.parametrize(
    ("header", "given", "expected"),
    [
        ('#include "a.h"', {"cxx": OLD, "nvcc": OLD}, {"cxx": NEW, "nvcc": OLD}),
        ("#include <ATen/ATen.h>", {"cxx": OLD, "nvcc": OLD}, {"cxx": NEW, "nvcc": NEW}),
        ("", OLD, NEW),
        ("", ["-std=gnu++14"], ["-std=gnu++20"]),
        ("", ["-std=c++23", "-DX=-std=c++17"], ["-std=c++23", "-DX=-std=c++17"]),
    ],
)
def test_raising(header, given, expected, tmp_path):
    write(tmp_path / "bind.cpp", "#include <torch/extension.h>\n")
    write(tmp_path / "a.cu", "#include <a.h>\n")
    write(tmp_path / "include/a.h", header)
    extension = SimpleNamespace(
        sources=[tmp_path / "bind.cpp", tmp_path / "a.cu"],
        include_dirs=[tmp_path / "include"],
        extra_compile_args=given,
    )
    assert raised_flags(extension, "20") == expected
