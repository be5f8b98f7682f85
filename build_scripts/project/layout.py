"""Finds the packages in a project's folders, and tells what each is, without running anything.

These are first guesses. A package's own build corrects its name, and says what it compiles.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from apex_build.project.files import reading
from apex_build.project.needs import Wanted
from apex_build.project.scanner import walk
from apex_build.source.content import is_left_by_builds

_USES_TORCH = re.compile(r"\b((CUDA|Cpp)Extension|cpp_extension)\b")
_COMPILES = re.compile(r"ext_modules|(?i:cmake)|scikit.build|meson")
_NAME = r"([A-Za-z\d](?:[\w.-]*[A-Za-z\d])?)"
_NAME_IN = {
    "PKG-INFO": rf"^Name: *{_NAME}",
    "pyproject.toml": rf"""^\[project\](?:(?!^\[).)*?^name *= *["']{_NAME}""",
    "setup.cfg": rf"^\[metadata\](?:(?!^\[).)*?^name *= *{_NAME}",
    "setup.py": rf"""\bsetup\([^()]*?\bname *= *["']{_NAME}["']""",
}


def packages_below(root: Path) -> Iterator[Path]:
    """Yield each package's folder, the nearest first. An extension's folder is not entered."""
    files = (f for f in walk(root, Wanted(""), []) if f.name in ("setup.py", "pyproject.toml"))
    closed: set[Path] = set()
    for folder in sorted({file.parent for file in files} - {root}, key=lambda f: (len(f.parts), f)):
        is_copy = is_left_by_builds(folder.relative_to(root).as_posix())
        if closed.isdisjoint(folder.parents) and not is_copy:
            closed.update(filter(is_extension, [folder]))
            if folder in closed or declared_name(folder):
                yield folder


def is_extension(folder: Path) -> bool:
    """Tell whether the build of the package in this very folder compiles against torch."""
    build = _text(folder / "setup.py")
    for module in re.findall(r"(?m)^\s*(?:from|import) +(\w[\w.]*)", build):
        build += _text(folder / f"{module.replace('.', '/')}.py")
    system = re.findall(r"(?ms)^\[build-system\].*?(?=^\[|\Z)", _text(folder / "pyproject.toml"))
    build += "".join(system)
    needs_torch = (
        _COMPILES.search(build) and "torch" in build + _text(folder / "CMakeLists.txt").lower()
    )
    return bool(_USES_TORCH.search(build) or (needs_torch and any(folder.rglob("*.cu"))))


def declared_name(folder: Path) -> str | None:
    """Return the distribution's name, if the package's files spell it out."""
    found = (re.search(f"(?ms){_NAME_IN[file]}", _text(folder / file)) for file in _NAME_IN)
    return next((match[1] for match in found if match), None)


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    with reading(path) as file:
        return file.text
