"""Locates CUDA's headers and libraries, and lists the components that are missing."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from apex_build.core.tables import table
from apex_build.core.target import Interpreter

SYSTEM_HEADERS = Path("/usr/include")
# In a shared prefix such as /usr or conda's, only the folders that hold some of CUDA are wanted.
_CUDA_HEADERS = re.compile(r"cu(da|dnn|blas|sparse|solver|rand).*\.h$|(thrust|crt)$")
_CUDA_LIBRARIES = re.compile(r"(lib)?cu(dart|blas|sparse|solver|rand)\.")


@dataclass(frozen=True)
class Component:
    """A part of the CUDA toolkit, as listed in resources/compilers.toml."""

    name: str
    conda: str
    archive: str
    files: list[str]
    megabytes: int
    with_nvcc: bool = False
    optional: bool = False


def components() -> list[Component]:
    return [Component(**row) for row in table("compilers")["component"]]


@dataclass(frozen=True)
class SearchPath:
    include_dirs: tuple[Path, ...] = ()
    library_dirs: tuple[Path, ...] = ()

    def __add__(self, other: "SearchPath") -> "SearchPath":
        # nvcc makes its own cccl/ a system folder, which gcc searches after any other.
        has_cccl = self.has("thrust/complex.h")
        more = (folder for folder in other.include_dirs if not (has_cccl and folder.name == "cccl"))
        return SearchPath(
            _existing([*self.include_dirs, *more]),
            _existing([*self.library_dirs, *other.library_dirs]),
        )

    def header(self, name: str) -> Path | None:
        return next((d / name for d in self.include_dirs if os.path.isfile(d / name)), None)

    def has(self, name: str) -> bool:
        if not name.endswith(".so"):
            return self.header(name) is not None
        patterns = (f"{name}*", f"{name.removeprefix('lib').removesuffix('.so')}.lib")
        return any(any(d.glob(pattern)) for d in self.library_dirs for pattern in patterns)

    def missing_components(self) -> list[Component]:
        return [part for part in components() if not all(map(self.has, part.files))]


def of_toolkit(home: Path) -> SearchPath:
    """Return a toolkit's folders: NVIDIA's installer, wheel, HPC SDK, conda, Debian or Windows."""
    machine = platform.machine()
    target = "sbsa" if machine == "aarch64" else machine
    roots = [home / "targets" / f"{name}-linux" for name in (target, machine)]
    roots += [home, home.parent.parent / "math_libs" / home.name]
    # CUDA 13 moved thrust and cub to cccl/, which only nvcc searches by default.
    includes = [root / name for root in roots for name in ("include", "include/cccl")]
    names = ("lib64", "lib/x64", f"lib/{machine}-linux-gnu", "lib")
    libraries = [root / name for root in roots for name in names]
    if (home / "conda-meta").is_dir() and (home / "targets").is_dir():
        libraries.remove(home / "lib")  # only links into targets/, beside another libstdc++
    return SearchPath(
        _existing(folder for folder in includes if _contains(folder, _CUDA_HEADERS)),
        _existing(folder for folder in libraries if _contains(folder, _CUDA_LIBRARIES)),
    )


def of_wheels(nvidia_dirs: Iterable[Path], major: int) -> SearchPath:
    """Return the folders of NVIDIA's wheels: one for each library, or since CUDA 13 nvidia/cu13."""
    folders = [folder for nvidia in nvidia_dirs for folder in sorted(nvidia.glob("*/"))]
    shared = [folder for folder in folders if folder.name == f"cu{major}"]
    separate = [
        folder
        for folder in folders
        if not re.fullmatch(r"cu\d+", folder.name)
        and (major < 13 or folder.name in ("cudnn", "nccl", "cusparselt", "nvshmem"))
    ]
    return SearchPath(
        _existing(f / name for f in (*shared, *separate) for name in ("include", "include/cccl")),
        _existing(f / name for f in (*shared, *separate) for name in ("lib", "lib/x64")),
    )


def beside_torch(interpreter: Interpreter, major: int) -> SearchPath:
    """Return the folders of the CUDA wheels or conda packages that were installed with torch."""
    found = of_wheels(interpreter.nvidia_dirs, major)
    if any(interpreter.prefix.glob(f"conda-meta/cuda-cudart-{major}.*")):
        found += of_toolkit(interpreter.prefix)
    return found


def _contains(folder: Path, pattern: re.Pattern[str]) -> bool:
    return any(pattern.match(path.name) for path in folder.glob("*"))


def _existing(folders: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(folder.resolve() for folder in folders if os.path.isdir(folder)))
