"""Reads what a package's tree declares, without running its setup.py."""

from email.parser import BytesHeaderParser
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from apex_build.core.errors import InputError
from apex_build.core.tables import tomllib


class BuildSystem(NamedTuple):
    requires: list[str]
    backend: str
    backend_path: tuple[str, ...]


def build_system(tree: Path) -> BuildSystem:
    """Read [build-system], with pip's defaults, and add `wheel`, which many import undeclared."""
    file = tree / "pyproject.toml"
    try:
        tables = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        table = tables.get("build-system", {})
        requires = [str(Requirement(text)) for text in table.get("requires", [])]
    except ValueError as error:
        cause = f"The package's pyproject.toml cannot be read: {error}."
        raise InputError("syntax-error", cause, "Repair it, and give --source that tree.") from None
    backend = table.get("build-backend", "setuptools.build_meta:__legacy__")
    return BuildSystem([*requires, "wheel"], backend, tuple(table.get("backend-path", ())))


def sdist_metadata(tree: Path) -> tuple[str, list[str]] | None:
    """Return an sdist's version and its requirements, without torch and extras. Else None."""
    if not (tree / "PKG-INFO").is_file():
        return None
    headers = BytesHeaderParser().parsebytes((tree / "PKG-INFO").read_bytes())
    # Before setuptools 68.2, only the .egg-info folder lists them.
    eggs = distributions(path=[str(tree), str(tree / "src")])
    listed = headers.get_all("Requires-Dist") or [r for egg in eggs for r in egg.requires or ()]
    needed = (r for r in map(Requirement, listed) if "extra" not in str(r.marker))
    return Version(headers["Version"]).public, [str(r) for r in needed if r.name != "torch"]
