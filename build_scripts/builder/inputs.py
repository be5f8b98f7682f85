"""Finds the files that a Recipe's compilers will look for, and what the tree lacks of them."""

import glob
import os
import re
import shutil
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise, product
from pathlib import Path

from apex_build.builder.includes import (
    include_scanner,
    is_library,
    is_torch,
    normalize,
    without_probe_aliases,
)
from apex_build.builder.recipe import FOLDER_OPTION, Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core import home, process
from apex_build.core.events import Note, notify
from apex_build.core.tables import table
from apex_build.source.content import submodule_paths
from apex_build.toolchain.download import install_into

_SYSTEM_INCLUDES = ("/usr/local/include", *glob.glob("/usr/include/*-linux-gnu"), "/usr/include")
# The headers that come with torch, Python and the compilers: by their place, or their first lines.
_TOOLCHAIN = re.compile(
    r"deps/(?!prefix/|cuda-include)|/usr/include/([\w-]+-gnu/)?(c\+\+|linux|asm[\w-]*|bits|python[\d.]*)/"
)
_TOOLCHAIN_NOTICE = re.compile(rb"part of the GNU C Library|NVIDIA C(?i:orporation)")
# Conditions are ignored, and a macro that spells a header may be included.
_HEADER = re.compile(
    rb"""(\#\s*(?:include\w*|define\s+\w+\s)|__has_include|\.incbin)[\s(]*\\?[<"]([^<>"\\\n]+)\\?[>"]"""
)


# Flags that may add an include folder which `_named_by` does not see.
_OTHER_FOLDERS = re.compile(r"[=,]-[Ii]|include-path|system-include|sysroot|(^| )@|options-file")
_INSTALL = "install the library's development package, or give its folder with --env CPATH=DIR"


def paths_read(modules: Iterable[Module], workspace: Workspace) -> set[str]:
    """Return glob patterns of what compiling these may read or look for, from the workspace's root.

    The headers of torch, Python and the compilers are left out: the wheel is for their versions.
    """
    root = workspace.root

    @cache
    def named_in(path: str) -> list[tuple[bytes, bytes]] | None:
        """Return the headers that a file names, each with how. None if it is the toolchain's."""
        text = b"" if _TOOLCHAIN.match(path) else (root / path).read_bytes()
        is_installed = path.startswith(("deps/cuda", "/usr/include/"))
        if _TOOLCHAIN.match(path) or (is_installed and _TOOLCHAIN_NOTICE.search(text[:2000])):
            return None
        return _HEADER.findall(without_probe_aliases(text))

    is_file = cache(lambda path: os.path.isfile(root / path))
    paths, patterns = set[str](), set[str]()
    for module in modules:
        queue, folders, seen = *_named_by(module, workspace), set[str]()
        paths.update(path for path in queue if not (is_file(path) or _TOOLCHAIN.match(path)))
        own_folders = [folder for folder in folders if folder.startswith("src/")]
        patterns.update(glob.escape(f) + "/**" * (not (root / f).exists()) for f in own_folders)
        for path in filter(is_file, queue):  # which grows
            if path in seen or (names := named_in(path)) is None:
                continue
            seen.add(path)
            search = (os.path.dirname(path), *folders, "deps/prefix/include", *_SYSTEM_INCLUDES)
            for how, name in names:
                for folder in search:
                    place = normalize(root, f"{folder}/{os.fsdecode(name)}").replace(os.sep, "/")
                    if is_file(place):
                        queue.append(place)
                        break
                    # It could come to be there. Libraries' folders differ between machines anyway.
                    is_watched = how == b"__has_include" or not is_library(place)
                    if is_watched and b"." in name and not _TOOLCHAIN.match(place):
                        paths.add(place)
        paths |= seen
    return patterns | set(map(glob.escape, paths))


def _named_by(module: Module, workspace: Workspace) -> tuple[list[str], list[str]]:
    """Return the files and the include folders that a module's sources and flags name."""
    files, folders = [*module.sources], [*module.include_dirs]
    package = workspace.package.relative_to(workspace.root).as_posix()
    flags = [*module.own_flags, *module.inputs]
    libraries = [*module.libraries, *(flag[2:] for flag in flags if flag.startswith("-l"))]
    for previous, flag in pairwise(["", *flags]):
        is_value = (before := FOLDER_OPTION.fullmatch(previous)) and not before[2]
        option = FOLDER_OPTION.fullmatch(previous + flag if is_value else flag)
        if option and option[1] == "-L":
            kinds = ("a", "so") if option[2].startswith("src") else ("a",)
            files += (f"{option[2]}/lib{name}.{kind}" for name in libraries for kind in kinds)
        elif option:
            folders += filter(None, [option[2]])
        else:
            words = (w for w in re.split(r"[=,@\"<>]", flag) if re.match(r"[^-].*[./]\D", w))
            files += (
                w if w.startswith(("src/", "deps/", "/")) else f"{package}/{w}" for w in words
            )
    return files, folders


def fill_submodules(
    recipe: Recipe, workspace: Workspace, paths: Collection[str], *, offline: bool
) -> dict[str, str]:
    """Stand in for the empty submodules that are used. Return the extensions left without, and why.

    A failed download raises, so that a wheel that lacks a part by chance is not cached as `all`.
    """
    reasons: dict[str, str] = {}
    nested = [f"{p}/{inner}" for p in paths for inner in submodule_paths(workspace.tree / p)]
    for path, module in product([*paths, *nested], recipe.modules):
        folder = workspace.tree / path
        mentions = " ".join((*module.include_dirs, *module.own_flags, *module.sources))
        if path not in mentions or any(folder.glob("*")):
            continue
        if folder.name in table("libraries")["submodules"]:
            library = table("libraries")["submodules"][folder.name]
            notify(Note(f"The submodule {folder.name} is empty: using {library['requirement']}."))
            shutil.copytree(_headers_of(library, offline, workspace.log), folder / "include")
        else:
            reason = f"{path} is empty: run `git submodule update --init --recursive` in the source"
            reasons.setdefault(module.extension, reason)
    return reasons


def fetch_curand(
    missing: dict[str, str], recipe: Recipe, workspace: Workspace, *, offline: bool
) -> Path | None:
    """Return a folder of cuRAND's headers, if they are missing and no module links its library."""
    cuda = workspace.toolchain.cuda
    library = table("libraries")["curand"].get(cuda and cuda.release.partition(".")[0])
    is_missing = library and any(library["landmark"] in reason for reason in missing.values())
    if not is_missing or any("curand" in module.libraries for module in recipe.modules):
        return None
    return _headers_of(library, offline, workspace.log)


def _headers_of(library: dict[str, str], offline: bool, log: Path) -> Path:
    """Fetch NVIDIA's wheel of a library, and return its include folder."""
    requirement, landmark = library["requirement"], library["landmark"]
    fill = partial(
        install_into,
        requirements=[requirement],
        python="3.11",  # only its headers are used
        offline=offline,
        log=log,
        purpose=f"the headers of {requirement}",
    )
    installed = home.fill_once(home.area("overlays") / requirement.replace("==", "-"), fill)
    header = min(installed.rglob(f"include/{landmark}"))
    return header.parents[landmark.count("/")]


def missing_headers(recipe: Recipe, workspace: Workspace) -> dict[str, str]:
    """Return the extensions that lack a source file or a library's header, with the reason."""
    lacking = ((module, _missing_file(module, workspace)) for module in reversed(recipe.modules))
    return {module.extension: reason for module, reason in lacking if reason}


def _missing_file(module: Module, workspace: Workspace) -> str | None:
    root = workspace.root
    for source in module.sources:
        if not (root / source).is_file():
            return f"setup.py names {source.removeprefix('src/')}, which is not in the tree"
    read = [*map(include_scanner(root, _named_by(module, workspace)[1]), module.sources)]
    included = {name for file in read for name in file.libraries}
    folders = [root / folder for folder in (*module.include_dirs, *_SYSTEM_INCLUDES)]
    major = (workspace.interpreter.target.cuda or "").partition(".")[0]
    for start, need in table("libraries")["headers"].items():
        is_needed = any(name.startswith(start) for name in included)
        if is_needed and not any((folder / need["header"]).is_file() for folder in folders):
            package = need["package"].format(major=major)
            return f"it needs {need['header']}: install {package} beside torch"
    certain = {name for file in read for name in file.certain if not is_torch(name)}
    for name in _not_found(certain, module, workspace):
        return f"the header {name} is neither in its source nor on this system: {_INSTALL}"
    return None


def _not_found(names: set[str], module: Module, workspace: Workspace) -> list[str]:
    """Ask the compiler which of these headers it cannot find."""
    cxx, flags = workspace.toolchain.cxx, (*module.cxx_flags, *module.nvcc_flags)
    folders = _named_by(replace(module, own_flags=flags), workspace)[1]
    elsewhere = [
        n for n in sorted(names) if not any((workspace.root / f / n).exists() for f in folders)
    ]
    if not (elsewhere and cxx and flags) or _OTHER_FOLDERS.search(
        " ".join(flags + workspace.variables)
    ):
        return []
    tests = (f'#if !__has_include(<{name}>)\n"{name}"\n#endif\n' for name in elsewhere)
    (workspace.root / "tmp/find.cpp").write_bytes(os.fsencode("".join(tests)))
    cuda = workspace.toolchain.cuda.include_dirs if workspace.toolchain.cuda else ()
    command = [str(cxx.path), *(f"-I{folder}" for folder in cuda), "-E", "-P", "tmp/find.cpp"]
    output = process.run(command, cwd=workspace.root, env=workspace.env).output
    return [name for name in elsewhere if f'"{name}"' in output.splitlines()]
