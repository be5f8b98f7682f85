from pathlib import Path

import pytest

from apex_build.builder.workspace import _compiler_variables
from apex_build.core.toolchain import HostCompiler, Toolchain, Toolkit


@pytest.mark.parametrize(
    ("family", "nvcc", "flags"),
    [
        ("msvc", "13.2.86", "-Xcompiler=/Zc:preprocessor"),
        ("msvc", "13.0.88", None),
        ("gcc", "13.2.86", None),
    ],
)
def test_cl_gets_the_preprocessor_that_cccl_needs(family, nvcc, flags):
    toolchain = Toolchain(HostCompiler(Path("c"), family, "1"), Toolkit(Path("cuda"), nvcc, (), ""))
    assert _compiler_variables(toolchain, Path("lib")).get("NVCC_APPEND_FLAGS") == flags
