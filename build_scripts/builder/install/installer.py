"""Runs pip or uv. They write apex to a staging folder, so one that outlives us does no harm."""

import os
import shutil
from importlib.metadata import distributions
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from apex_build.builder.install.installed import find_installs, listed_files
from apex_build.core import home
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Interpreter
from apex_build.toolchain.python import build_requires
from apex_build.toolchain.python.installing import has_pip, pip_install
from apex_build.toolchain.python.interpreter import find_interpreter


def top_level_names(wheel: Path) -> set[str]:
    with ZipFile(wheel) as archive:
        return {name.partition("/")[0].partition(".")[0] for name in archive.namelist()}


def stage(wheel: Path, interpreter: Interpreter, folder: Path, *, offline: bool) -> Path:
    """Install `wheel` under `folder`. Return the folder whose contents belong in site-packages.

    Missing requirements are installed directly or, offline, staged with the wheel.
    """
    if not (interpreter.prefix / "pyvenv.cfg").exists():
        # Installers refuse an EXTERNALLY-MANAGED Python, but not when they write elsewhere.
        # pip has --dry-run only since 22.2.
        nothing = ["-r", os.devnull] if has_pip(interpreter) else ["--dry-run", str(wheel)]
        pip_install(interpreter, ["--no-deps", "--no-index", *nothing], wheel.name)
    # Probed again: undoing a killed install may have taken requirements away.
    interpreter = find_interpreter(str(interpreter.executable))
    requires = next(iter(distributions(path=[str(wheel)]))).requires or []
    lacking = [f"{r.name}{r.specifier}" for r in build_requires.missing(interpreter, requires)]
    if lacking and not offline:
        pip_install(interpreter, lacking, ", ".join(lacking))
    staged = _stage_wheel(wheel, interpreter, folder)
    for requirement in lacking if offline else ():
        _copy_requirement(requirement, interpreter, staged)
    return staged


def _stage_wheel(wheel: Path, interpreter: Interpreter, folder: Path) -> Path:
    if has_pip(interpreter):
        # Without --ignore-installed, pip would remove the old apex itself.
        where = ["--ignore-installed", "--root", str(folder)]
        searched = (interpreter.site_packages, *interpreter.search_path)
        places = [folder / path.relative_to(path.anchor) for path in searched]
    else:
        where, places = ["--target", str(folder)], [folder]
    pip_install(interpreter, [*where, "--no-deps", "--no-index", str(wheel)], wheel.name)
    for install in find_installs(places):
        (install.path.parent / ".lock").unlink(missing_ok=True)  # uv's
        return install.path.parent
    raise ApexBuildError(
        "install-failed",
        f"The installer is set to put apex where {interpreter.executable} does not look for it.",
        "Unset `target`, `prefix` and `user` in its settings (`pip config list`).",
    )


def _copy_requirement(requirement: str, interpreter: Interpreter, staged: Path) -> None:
    """Copy what was fetched to verify the wheel, except the dependencies that the target has."""
    site, log = interpreter.site_packages, home.new_log()
    (folder,) = build_requires.provide(interpreter, [requirement], offline=True, log=log)
    wanted = canonicalize_name(Requirement(requirement).name)
    for metadata in folder.glob("*.dist-info"):
        name = canonicalize_name(metadata.name.partition("-")[0])
        if name != wanted and name in interpreter.packages:
            continue
        for file in listed_files(metadata):
            path = file.relative_to(folder)
            if path.parts[0] == "bin" or path.suffix == ".pyc" or not file.is_file():
                continue
            if os.path.lexists(site / path):
                raise ApexBuildError(
                    "install-failed",
                    f"apex needs {requirement}, and copying that would overwrite {site / path}.",
                    f"Install {requirement} with pip, or run this again without --offline.",
                )
            (staged / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, staged / path)
