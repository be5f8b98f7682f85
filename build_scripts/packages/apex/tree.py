"""Recognise NVIDIA's apex, as a source tree or an installed package, and PyPI's namesake."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from apex_build.core.errors import InputError, UnsupportedError

_LANDMARKS = ("optimizers", "normalization", "amp")
_PYRAMID_IMPORT = re.compile(rb"^\s*(from|import)\s+pyramid", re.MULTILINE)
_EXTENSION_FLAG = re.compile(rb"cpp_ext|cuda_ext")
# A top-level assignment that fails with a CUDA torch, whose `hip` is None.
_HIP_VERSION = re.compile(rb"^\w[\w, ]*=[ \w(\[]*torch\.version\.hip\.(?!.* if )", re.MULTILINE)
# One of ROCm's headers, included before any #if.
_HIP_HEADER = re.compile(rb"\A(?:(?![ \t]*#[ \t]*if).*\n)*?#include <(rocblas|hipblas|hip/)")


def is_apex_package(folder: Path) -> bool:
    """Return whether this is NVIDIA's `apex` package folder."""
    return os.path.isfile(folder / "__init__.py") and any(
        os.path.isdir(folder / name) for name in _LANDMARKS
    )


def is_apex_tree(folder: Path) -> bool:
    """Return whether this is a source tree that can be built."""
    return (
        is_apex_package(folder / "apex")
        and os.path.isdir(folder / "csrc")
        and _contains(folder / "setup.py", _EXTENSION_FLAG)
    )


def is_pypi_apex(package: Path | None, version: str | None = None) -> bool:
    """Return whether this is PyPI's unrelated `apex`: by its version if known, else its code."""
    if version:
        return version.startswith("0.9.")
    return package is not None and _contains(package / "__init__.py", _PYRAMID_IMPORT)


def require_apex(folder: Path, label: str | None = None, *, installed_ok: bool = False) -> Path:
    """Return `folder` as an absolute path, or say why it is not apex.

    With `installed_ok`, the package itself and the site-packages that holds it pass too, and so
    does a tree that cannot be built for CUDA.
    """
    name = label or str(folder)
    if not os.path.isdir(folder):
        what = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise _not_apex(f"{name} {what}.", installed_ok)
    if not installed_ok and _needs_rocm(folder):
        raise UnsupportedError(
            "rocm",
            f"{name} is AMD's ROCm fork of apex. It needs ROCm, and apex-build builds for CUDA.",
            "For AMD GPUs, install it with pip as its README says. "
            "For NVIDIA GPUs, use --source https://github.com/NVIDIA/apex.",
        )
    packages = (folder, folder / "apex")
    if is_apex_tree(folder) or (installed_ok and any(map(is_apex_package, packages))):
        return folder.resolve()
    if any(map(is_pypi_apex, packages)):
        raise InputError(
            "wrong-pypi-apex",
            f"{name} holds PyPI's `apex`, a Pyramid toolkit that is unrelated to NVIDIA's.",
            "Remove it (`pip uninstall apex`), then run `apex-build --install`.",
        )
    raise _not_apex(f"{name} is not NVIDIA apex: {_what_is_missing(folder)}.", installed_ok)


def undeclared_imports(tree: Path, modules: Sequence[str] | None) -> set[str]:
    """Find the undeclared requirements that usable code imports. None stands for any modules."""
    pattern = re.compile(r"(?m)^(?:import|from) (numpy|packaging|six)\b")
    imported: set[str] = set()
    for path in [*(tree / "apex").rglob("*.py"), *[tree / "setup.py"] * (modules is None)]:
        code, parts = path.read_text("utf-8", "replace"), set(path.relative_to(tree).parts)
        is_built = modules is None or any(module in code for module in modules)
        is_usable = is_built or "contrib" not in parts
        if is_usable and not parts & {"test", "testing", "examples"}:
            imported.update(pattern.findall(code))
    return imported


def _needs_rocm(folder: Path) -> bool:
    """Tell whether a tree builds only with ROCm. Early revisions of AMD's fork keep a CUDA path."""
    kernels = folder.glob("csrc/*.cu")
    in_setup = _contains(folder / "setup.py", _HIP_VERSION)
    return in_setup or any(_contains(file, _HIP_HEADER) for file in kernels)


def _what_is_missing(folder: Path) -> str:
    if is_apex_package(folder):
        return "it is only the Python package, without setup.py and csrc/"
    if not is_apex_package(folder / "apex"):
        return "it has no apex/ package with optimizers, normalization or amp"
    if not os.path.isdir(folder / "csrc"):
        return "it has no csrc/ folder"
    return "it has no setup.py that offers --cpp_ext or --cuda_ext"


def _not_apex(cause: str, installed_ok: bool) -> InputError:
    also = ", or an installed site-packages/apex" if installed_ok else ""
    return InputError("not-apex", cause, f"Name the top folder of an NVIDIA/apex checkout{also}.")


def _contains(file: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        return file.is_file() and bool(pattern.search(file.read_bytes()))
    except OSError:
        return False
