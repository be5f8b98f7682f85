"""Fetches the git submodules that a Recipe needs, and finds the headers that it would lack."""

import shutil
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

from apex_build.builder.includes import include_scanner
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core import home
from apex_build.core.events import Note, notify
from apex_build.core.tables import table
from apex_build.source import content, snapshot
from apex_build.source.git import Mirror
from apex_build.source.locate import Checkout
from apex_build.toolchain.download import install_into

_SYSTEM_INCLUDES = ("/usr/include", "/usr/local/include")


def fetch_submodules(
    recipe: Recipe, workspace: Workspace, checkout: Checkout, *, offline: bool
) -> dict[str, str]:
    """Fill each empty submodule that is used. Return the extensions left without, with the reason.

    A failed download raises, so that a wheel that lacks a part by chance is not cached as `all`.
    """
    reasons: dict[str, str] = {}
    for module in recipe.modules:
        mentions = " ".join((*module.include_dirs, *module.own_flags, *module.sources))
        for path, url in content.submodule_paths(workspace.tree).items():
            folder = workspace.tree / path
            if path not in mentions or any(folder.glob("*")):
                continue
            if fetched := _from_git(path, url, checkout, offline):
                content.copy(fetched, folder)
            elif folder.name in table("libraries")["submodules"]:
                _from_wheel(folder, offline, workspace.log)
            else:
                reason = f"{path} is empty: run `git submodule update --init` in the source"
                reasons.setdefault(module.extension, reason)
    return reasons


def _from_git(path: str, url: str, checkout: Checkout, offline: bool) -> Path | None:
    """Fetch the pinned commit, but only for a source that itself came from a URL."""
    commit = (checkout.submodules or {}).get(path)
    if not (checkout.url and commit):
        return None
    mirror = Mirror(urljoin(f"{checkout.url}/", url) if url.startswith(("./", "../")) else url)
    if not mirror.commit_of(commit) and not offline:
        notify(Note(f"Fetching the submodule {path}"))
        mirror.fetch_one(commit)
    found = mirror.commit_of(commit)
    return snapshot.of_commit(mirror.repository, found).tree if found else None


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
