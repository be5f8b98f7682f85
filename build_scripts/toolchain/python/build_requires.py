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

from apex_build.core import home
from apex_build.core.events import Notify
from apex_build.core.target import Interpreter
from apex_build.toolchain.download import install_into

BUILD_NEEDS = ("setuptools", "packaging")


def missing(interpreter: Interpreter, requirements: Sequence[str]) -> list[Requirement]:
    """Return the requirements that the target does not meet, except torch."""

    def is_met(requirement: Requirement) -> bool:
        version = interpreter.packages.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    markers = {"python_version": interpreter.target.python}
    return [
        requirement
        for requirement in map(Requirement, requirements)
        if requirement.name != "torch"
        and (not requirement.marker or requirement.marker.evaluate(markers))
        and not is_met(requirement)
    ]


def provide(
    interpreter: Interpreter,
    requirements: Sequence[str],
    *,
    offline: bool,
    notify: Notify,
    log: Path,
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
                notify=notify,
                log=log,
                purpose=f"{requirement.name} for Python {target.python}",
            )

    def folder(requirement: Requirement) -> Path:
        key = hashlib.sha256(f"{requirement.specifier}{target.platform}".encode()).hexdigest()
        return home.area("overlays") / f"{requirement.name}-{target.abi}-{key[:8]}"

    lacking = missing(interpreter, requirements)
    return [home.fill_once(folder(one), partial(fill, one)) for one in lacking]


def _copy_own_package(requirement: Requirement, python: str, folder: Path) -> bool:
    """Copy the tool's own setuptools or packaging if it fits, which saves a download."""
    if requirement.name not in BUILD_NEEDS:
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
