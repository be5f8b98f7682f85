"""Installs what a wheel requires and the target lacks, but never torch or the package itself."""

import os
import shutil
from collections.abc import Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from apex_build.builder.install import transaction
from apex_build.builder.install.installed import install_at, listed_files
from apex_build.core import home, process
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Interpreter
from apex_build.toolchain.python import build_requires
from apex_build.toolchain.python.installing import install_around
from apex_build.toolchain.python.interpreter import find_interpreter


def install_missing(wheel: Path, interpreter: Interpreter, *, offline: bool) -> bool:
    """Install the missing requirements of `wheel`. Return whether there were any."""
    package = next(iter(distributions(path=[str(wheel)])))
    name = canonicalize_name(package.name)
    tried: set[str] = set()
    while True:
        # Probed again: another install, or the undoing of one, may have changed what it has.
        interpreter = find_interpreter(str(interpreter.executable))
        needed = [*_requirements(package, interpreter)]
        _require_torch(name, needed, interpreter)
        lacking = [r for r in _missing(needed, interpreter) if r not in tried]
        if not lacking:
            return bool(tried)
        # Offline, one at a time: a copy may bring the next, or show what its extras require.
        tried.update(lacking[:1] if offline else lacking)
        if offline:
            _install_offline(lacking[0], package, needed, interpreter)
        else:
            _resolve_and_install(lacking, package, needed, interpreter, offline=False)


def _requirements(package: Distribution, interpreter: Interpreter) -> Iterator[Requirement]:
    """Yield the requirements whose markers hold, and those of the extras that they ask for."""
    code = "import platform; print(platform.python_version())"
    markers = {
        "python_version": interpreter.target.python,
        "python_full_version": process.run([interpreter.executable, "-S", "-c", code]).tail(1)[0],
    }
    own_name, folders = canonicalize_name(package.name), list(map(str, interpreter.search_path))
    pending, seen = [(package, "")], set()
    for distribution, extra in pending:
        for requirement in map(Requirement, distribution.requires or ()):
            marker, requirement.marker = requirement.marker, None
            if requirement in seen or (marker and not marker.evaluate(markers | {"extra": extra})):
                continue
            seen.add(requirement)
            name = canonicalize_name(requirement.name)
            found = [package] if name == own_name else [*distributions(name=name, path=folders)]
            pending += ((first, extra) for first in found[:1] for extra in requirement.extras)
            if name != own_name:
                yield requirement


def _missing(needed: Sequence[Requirement], interpreter: Interpreter) -> list[str]:
    return [str(r) for r in build_requires.missing(interpreter, list(map(str, needed)))]


def _require_torch(name: str, needed: Sequence[Requirement], interpreter: Interpreter) -> None:
    """Fail if torch would have to be replaced. A pre-release, as NGC's, counts as its release."""
    versions = (
        interpreter.target.torch,
        interpreter.listed_torch,
        interpreter.target.torch_release,
    )
    for requirement in (r for r in needed if canonicalize_name(r.name) == "torch"):
        if not any(requirement.specifier.contains(v, prereleases=True) for v in versions):
            raise ApexBuildError(
                "install-failed",
                f"{name} requires {requirement}, and --install never replaces torch {versions[0]}.",
                f"Install such a torch first, or build a version of {name} that accepts this one.",
            )


def _resolve_and_install(
    lacking: Sequence[str],
    package: Distribution,
    needed: Sequence[Requirement],
    interpreter: Interpreter,
    *,
    offline: bool,
) -> None:
    limits = build_requires.limits(interpreter.target.torch_release)
    constraints = [f"{name}{limits[name]}" for name in limits if name not in interpreter.packages]
    # What is met now must still be met afterwards.
    constraints += (f"{r.name}{r.specifier}" for r in needed if r.name.lower() != "torch")
    fixed = {"torch": interpreter.listed_torch, package.name: package.version}
    install_around(interpreter, lacking, fixed, constraints, offline=offline)


def _install_offline(
    requirement: str, package: Distribution, needed: Sequence[Requirement], interpreter: Interpreter
) -> None:
    """Copy what was fetched to verify the wheel, or else install from the user's `find-links`."""
    try:
        (folder,) = build_requires.provide(
            interpreter, [requirement], offline=True, log=home.new_log()
        )
    except ApexBuildError as not_fetched:
        if Requirement(requirement).url:
            raise
        try:
            _resolve_and_install([requirement], package, needed, interpreter, offline=True)
        except ApexBuildError:
            raise not_fetched from None
    else:
        with transaction.begin(interpreter.site_packages) as change:
            _copy(requirement, folder, canonicalize_name(package.name), interpreter, change.stage)
            change.commit([], change.stage)


def _copy(
    requirement: str, folder: Path, name: str, interpreter: Interpreter, staged: Path
) -> None:
    """Copy a requirement of `name` from `folder`, with the dependencies that the target lacks."""
    site, wanted = interpreter.site_packages, canonicalize_name(Requirement(requirement).name)
    skipped = {"torch", name, *interpreter.packages} - {wanted}
    for install in filter(None, map(install_at, folder.glob("*.dist-info"))):
        for file in () if install.name in skipped else listed_files(install.path):
            path = file.relative_to(folder)
            if path.parts[0] == "bin" or path.suffix == ".pyc" or not file.is_file():
                continue
            if os.path.lexists(site / path):
                raise ApexBuildError(
                    "install-failed",
                    f"{name} needs {requirement}, and copying that would overwrite {site / path}.",
                    f"Install {requirement} with pip, or run this again without --offline.",
                )
            (staged / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, staged / path)
