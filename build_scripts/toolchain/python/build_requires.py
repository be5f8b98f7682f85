"""Supplies build requirements that the target lacks, in folders outside its environment."""

import hashlib
import shutil
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from apex_build.core import home
from apex_build.core.tables import table
from apex_build.core.target import Interpreter
from apex_build.toolchain.download import install_into

# From 71 on, setuptools prefers an installed packaging to its own, and fails with an old one.
BUILD_NEEDS = (
    "setuptools>=40.8",
    "packaging>=24.2; python_version >= '3.8'",
    "packaging; python_version < '3.8'",
)
_OWN_PACKAGES = ("setuptools", "packaging", "wheel")


def limits(torch: Version) -> dict[str, SpecifierSet]:
    """Return the versions that this torch works with, of the packages that have outgrown it."""
    rows = (
        row for row in table("torch")["limit"] if torch.base_version in SpecifierSet(row["torch"])
    )
    return {r.name: r.specifier for r in (Requirement(row["requirement"]) for row in rows)}


def missing(interpreter: Interpreter, requirements: Sequence[str]) -> list[Requirement]:
    """Return the requirements that the target does not meet, except torch, within torch's limits.

    Only setuptools is replaced for being past its limit: the build itself needs no other.
    """
    markers = {"python_version": interpreter.target.python}
    bounds, lacking = limits(interpreter.target.torch_release), []
    for requirement in map(Requirement, requirements):
        name = canonicalize_name(requirement.name)
        if name == "torch" or (requirement.marker and not requirement.marker.evaluate(markers)):
            continue
        version = interpreter.packages.get(name)
        if not version or name == "setuptools":
            requirement.specifier &= bounds.get(name, "")
        if not (version and requirement.specifier.contains(version, prereleases=True)):
            lacking.append(requirement)
    return lacking


def provide(
    interpreter: Interpreter, requirements: Sequence[str], *, offline: bool, log: Path
) -> list[Path]:
    """Install the missing requirements, and return their folders for the target's PYTHONPATH."""
    target = interpreter.target

    def fill(requirement: Requirement, folder: Path) -> None:
        if not _copy_own_package(requirement, target.python, folder):
            install_into(
                folder,
                [f"{requirement.name}{requirement.specifier}"],
                python=target.python,
                deps=True,
                offline=offline,
                log=log,
                purpose=f"{requirement.name} for Python {target.python}",
            )

    def folder(requirement: Requirement) -> Path:
        key = hashlib.sha256(f"{requirement.specifier}{target.platform}".encode()).hexdigest()
        return home.area("overlays") / f"{requirement.name}-{target.abi}-{key[:8]}"

    lacking = missing(interpreter, requirements)
    return [home.fill_once(folder(one), partial(fill, one)) for one in lacking]


def _copy_own_package(requirement: Requirement, python: str, folder: Path) -> bool:
    """Copy the tool's own setuptools, packaging or wheel if it fits, which saves a download."""
    if requirement.name not in _OWN_PACKAGES:
        return False
    ours = metadata.distribution(requirement.name)
    pythons = SpecifierSet(ours.metadata["Requires-Python"] or "")
    if not (ours.files and python in pythons and ours.version in requirement.specifier):
        return False
    for file in ours.files:
        if ".." not in file.parts and file.suffix != ".pyc":
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.locate(), folder / file)
    return True
