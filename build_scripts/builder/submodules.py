"""Supplies the submodules that a Recipe's modules need, and finds what else they would lack."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

from apex_build.builder.engines.fast.flatten import flatten
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core import home
from apex_build.core.events import Note, Notify
from apex_build.core.tables import table
from apex_build.source import content, snapshot
from apex_build.source.git import Mirror
from apex_build.source.locate import Checkout
from apex_build.toolchain.download import install_into

_SYSTEM_INCLUDES = ("/usr/include", "/usr/local/include")


@dataclass(frozen=True)
class Supplier:
    workspace: Workspace
    checkout: Checkout
    offline: bool
    notify: Notify

    def supply(self, recipe: Recipe) -> dict[str, str]:
        """Return the extensions that cannot be served, each with the reason.

        A failed download is an error: what lacks a part by chance must not be cached as `all`.
        """
        reasons: dict[str, str] = {}
        for module in recipe.modules:
            for lack in (*self._supply_submodules(module), *self._lacks(module)):
                reasons.setdefault(module.extension, lack)
        return reasons

    def _supply_submodules(self, module: Module) -> Iterator[str]:
        """Yields a reason for each that cannot be had."""
        mentions = " ".join((*module.include_dirs, *module.own_flags, *module.sources))
        for path, url in content.submodule_paths(self.workspace.tree).items():
            folder = self.workspace.tree / path
            if path in mentions and not any(folder.glob("*")):
                if fetched := self._from_git(path, url):
                    content.copy(fetched, folder)
                elif folder.name in table("libraries")["submodules"]:
                    self._from_wheel(folder)
                else:
                    yield f"{path} is empty: run `git submodule update --init` in the source"

    def _from_git(self, path: str, url: str) -> Path | None:
        """Only for a source that came over git: a local one must not reach for a remote."""
        commit = (self.checkout.submodules or {}).get(path)
        if not (self.checkout.url and commit):
            return None
        relative = url.startswith(("./", "../"))
        mirror = Mirror(urljoin(f"{self.checkout.url}/", url) if relative else url)
        if not mirror.commit_of(commit) and not self.offline:
            self.notify(Note(f"Fetching the submodule {path}"))
            mirror.fetch_one(commit)
        found = mirror.commit_of(commit)
        return snapshot.of_commit(mirror.repository, found).tree if found else None

    def _from_wheel(self, folder: Path) -> None:
        stand_in = table("libraries")["submodules"][folder.name]
        requirement, landmark = stand_in["requirement"], stand_in["landmark"]

        def fill(destination: Path) -> None:
            install_into(
                destination,
                [requirement],
                python="3.11",  # only its headers are used
                offline=self.offline,
                notify=self.notify,
                log=self.workspace.log,
                purpose=f"the headers of {folder.name}",
            )

        installed = home.fill_once(home.area("overlays") / requirement.replace("==", "-"), fill)
        header = min(installed.rglob(f"include/{landmark}"))
        self.notify(Note(f"The submodule {folder.name} is empty: using {requirement}."))
        shutil.copytree(header.parents[landmark.count("/")], folder / "include")

    def _lacks(self, module: Module) -> Iterator[str]:
        root = self.workspace.root
        for source in module.sources:
            if not (root / source).is_file():
                yield f"setup.py names {source.removeprefix('src/')}, which is not in the tree"
                return
        read = (flatten(root, source, module.include_dirs) for source in module.sources)
        included = {name for file in read for name in file.libraries}
        places = [root / folder for folder in (*module.include_dirs, *_SYSTEM_INCLUDES)]
        major = re.sub(r"\..*", "", self.workspace.interpreter.target.cuda or "")
        for start, need in table("libraries")["headers"].items():
            is_needed = any(name.startswith(start) for name in included)
            if is_needed and not any((place / need["header"]).is_file() for place in places):
                package = need["package"].format(major=major)
                yield f"it needs {need['header']}: install {package} beside torch"
