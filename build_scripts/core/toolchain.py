"""The compilers of a build."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from apex_build.core.arch import Arch

ToolchainMode = Literal["auto", "system", "managed"]
# --setup-arg is kept as this variable, and so is a part of the wheel's identity like any other.
SETUP_ARGUMENTS = "SETUP_PY_ARGUMENTS"
# They would change the code, and conda and module files set them for everyone.
COMPILER_VARIABLES = re.compile(
    r"(C|CXX|CPP|LD|NVCC_(APPEND|PREPEND)_)FLAGS|CPATH|C(PLUS)?_INCLUDE_PATH|LIBRARY_PATH"
)


@dataclass(frozen=True)
class CompilerOptions:
    """The build options that steer the choice of compilers, under the same names."""

    toolchain: ToolchainMode = "auto"
    cuda_home: Path | None = None
    cxx: str | None = None
    allow_cuda_minor_mismatch: bool = False
    offline: bool = False


@dataclass(frozen=True)
class HostCompiler:
    path: Path
    family: Literal["gcc", "clang", "msvc"]
    version: str  # "12.2.0"
    managed: bool = False


@dataclass(frozen=True)
class Toolkit:
    """A CUDA toolkit whose nvcc runs. It may be incomplete, and it may not compile."""

    home: Path  # the real root, which holds bin/nvcc
    version: str  # "13.0.88"
    archs: tuple[Arch, ...]  # what this nvcc makes code for, without suffixes
    origin: str  # how it was found
    # Set in a Toolchain. In search order: the toolkit's own folders, then those that fill its gaps.
    include_dirs: tuple[Path, ...] = ()
    library_dirs: tuple[Path, ...] = ()

    @property
    def release(self) -> str:
        """Major and minor, as in torch.version.cuda."""
        return ".".join(self.version.split(".")[:2])

    def __str__(self) -> str:
        return f"CUDA {self.version} in {self.home} ({self.origin})"


@dataclass(frozen=True)
class Toolchain:
    """The compilers, ready to run. Each is None if no extension needs it."""

    cxx: HostCompiler | None = None
    cuda: Toolkit | None = None
    link_flags: tuple[str, ...] = ()
