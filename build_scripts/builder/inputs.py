"""Finds the files that a Recipe's compilers will look for, and what the tree lacks of them."""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

from apex_build.builder.includes import include_scanner
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core import home
from apex_build.core.events import Note, notify
from apex_build.core.tables import table
from apex_build.toolchain.download import install_into

_SYSTEM_INCLUDES = ("/usr/include", "/usr/local/include")


def looked_for(modules: Iterable[Module], workspace: Workspace) -> set[str]:
    """Return glob patterns of the paths in the tree that compiling these may read."""
    patterns = (pattern for module in modules for pattern in _inputs(module, workspace.root))
    return {pattern.removeprefix("src/") for pattern in patterns if pattern.startswith("src/")}


def _inputs(module: Module, root: Path) -> Iterator[str]:
    named, folders = [*module.sources], [*module.include_dirs]
    for flag in (*module.own_flags, *module.inputs):
        if flag.startswith("-I"):
            folders.append(flag[2:])
        elif flag.startswith("-L"):
            yield from (f"{glob.escape(flag[2:])}/lib{name}.*" for name in module.libraries)
        else:  # as in `-include config.h` and `-Wl,--version-script=exports.map`
            words = (word for word in re.split(r"[=,@]", flag) if re.match(r"[^-].*[./]\D", word))
            named += (word if word.startswith("src/") else f"src/{word}" for word in words)
    yield from map(glob.escape, named)
    yield from (f"{glob.escape(path)}/**" for path in folders if not (root / path).exists())
    yield from map(glob.escape, folders)
    scan = include_scanner(root, folders)
    for name in named:
        if (root / name).is_file() and not name.endswith((".a", ".o", ".so")):
            found = scan(name)
            yield from (glob.escape(p.replace(os.sep, "/")) for p in (*found.own, *found.absent))


def fill_submodules(
    recipe: Recipe, workspace: Workspace, paths: Iterable[str], *, offline: bool
) -> dict[str, str]:
    """Stand in for the empty submodules that are used. Return the extensions left without, and why.

    A failed download raises, so that a wheel that lacks a part by chance is not cached as `all`.
    """
    reasons: dict[str, str] = {}
    for path, module in product(paths, recipe.modules):
        folder = workspace.tree / path
        mentions = " ".join((*module.include_dirs, *module.own_flags, *module.sources))
        if path not in mentions or any(folder.glob("*")):
            continue
        if folder.name in table("libraries")["submodules"]:
            _from_wheel(folder, offline, workspace.log)
        else:
            reason = f"{path} is empty: run `git submodule update --init` in the source"
            reasons.setdefault(module.extension, reason)
    return reasons


def _from_wheel(folder: Path, offline: bool, log: Path) -> None:
    """Take a submodule's headers from NVIDIA's wheel of the same library."""
    library = table("libraries")["submodules"][folder.name]
    requirement, landmark = library["requirement"], library["landmark"]
    fill = partial(
        install_into,
        requirements=[requirement],
        python="3.11",  # only its headers are used
        offline=offline,
        log=log,
        purpose=f"the headers of {folder.name}",
    )
    installed = home.fill_once(home.area("overlays") / requirement.replace("==", "-"), fill)
    header = min(installed.rglob(f"include/{landmark}"))
    notify(Note(f"The submodule {folder.name} is empty: using {requirement}."))
    shutil.copytree(header.parents[landmark.count("/")], folder / "include")


def missing_headers(recipe: Recipe, workspace: Workspace) -> dict[str, str]:
    """Return the extensions that lack a source file or a library's header, with the reason."""
    lacking = ((module, _missing_file(module, workspace)) for module in reversed(recipe.modules))
    return {module.extension: reason for module, reason in lacking if reason}


def _missing_file(module: Module, workspace: Workspace) -> str | None:
    root = workspace.root
    for source in module.sources:
        if not (root / source).is_file():
            return f"setup.py names {source.removeprefix('src/')}, which is not in the tree"
    read = map(include_scanner(root, module.include_dirs), module.sources)
    included = {name for file in read for name in file.libraries}
    folders = [root / folder for folder in (*module.include_dirs, *_SYSTEM_INCLUDES)]
    major = (workspace.interpreter.target.cuda or "").partition(".")[0]
    for start, need in table("libraries")["headers"].items():
        is_needed = any(name.startswith(start) for name in included)
        if is_needed and not any((folder / need["header"]).is_file() for folder in folders):
            package = need["package"].format(major=major)
            return f"it needs {need['header']}: install {package} beside torch"
    return None
