"""Has pip or uv install a wheel into a staging folder, so one that outlives us does no harm."""

import filecmp
import os
from collections.abc import Container
from pathlib import Path

from apex_build.builder.install.conflicts import declares_namespace
from apex_build.builder.install.installed import find_installs, locate, read_listing
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Interpreter
from apex_build.toolchain.python.installing import has_pip, pip_install


def stage(name: str, wheel: Path, interpreter: Interpreter, folder: Path) -> Path:
    """Install `wheel` under `folder`, laid out as in the target. Return its metadata folder."""
    alone = ["--no-deps", "--no-index"]
    if not (interpreter.prefix / "pyvenv.cfg").exists():
        # Installers refuse an EXTERNALLY-MANAGED Python, but not when they write elsewhere.
        # pip has --dry-run only since 22.2.
        nothing = ["-r", os.devnull] if has_pip(interpreter) else ["--dry-run", str(wheel)]
        pip_install(interpreter, [*alone, *nothing], wheel.name)
    if has_pip(interpreter):
        # Without --ignore-installed, pip would remove the old version itself.
        where = ["--ignore-installed", "--root", str(folder)]
        pip_install(interpreter, [*alone, *where, str(wheel)], wheel.name)
        searched = (interpreter.site_packages, *interpreter.search_path)
        places = [folder / path.relative_to(path.anchor) for path in searched]
    else:
        pip_install(interpreter, [*alone, "--prefix", str(folder), str(wheel)], wheel.name)
        places = [*folder.glob("lib*/*/*-packages"), folder / "Lib/site-packages"]
    for install in (install for place in places for install in find_installs(name, place)):
        return install.path
    raise ApexBuildError(
        "install-failed",
        f"The installer is set to put {name} where {interpreter.executable} does not look for it.",
        "Unset `target`, `prefix` and `user` in its settings (`pip config list`).",
    )


def files_to_add(metadata: Path, site: Path, foreign: Container[Path]) -> set[Path]:
    """Return where the staged files go. Delete those that another distribution has put there."""
    places = set()
    for name in read_listing(metadata):
        file, place = locate(metadata.parent, name), locate(site, name)
        if file.exists() and place in foreign and _is_equivalent(file, place):
            file.unlink()
        elif file.exists():
            places.add(place)
    return places


def _is_equivalent(ours: Path, theirs: Path) -> bool:
    if ours.suffix == ".pyc" or (declares_namespace(ours) and declares_namespace(theirs)):
        return True
    return theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)
