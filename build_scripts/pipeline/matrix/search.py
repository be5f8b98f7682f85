"""Finds the extensions in what `apex-build build WHAT...` names: in projects, and in the index."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.spec import Revision
from apex_build.core.urls import is_url, redact
from apex_build.packages.lookup import DEFAULT
from apex_build.project import layout
from apex_build.project.dependencies import Dependency, Reader
from apex_build.project.scanner import scan
from apex_build.source.checkout import Checkout
from apex_build.source.content import Tree
from apex_build.source.git import RemoteUnavailableError, Repository
from apex_build.source.locate import Locator, Source
from apex_build.source.requirement import split_subdirectory, with_subdirectory
from apex_build.source.sdist import locate_sdist, without_wheels

TYPED = "the command"
_SIDE_FOLDER = re.compile(r"(?i)(^|/)(test|example|doc|benchmark|demo|tutorial)s?(/|$)")


@dataclass(frozen=True)
class Found:
    """An extension, or what may be one and could not be looked at."""

    dependency: Dependency
    name: str
    source: Source | None = None  # if it has been located
    error: ApexBuildError | None = None

    def __str__(self) -> str:
        is_unseen = self.dependency.source and not self.source and self.name != DEFAULT.name
        return redact(self.dependency.text) + " (not fetched)" * bool(is_unseen)


def name_key(revision: Revision) -> tuple[str, str]:
    """Return the ref under which a cache keeps the name that this source's build gave."""
    return f"name:{revision.digest}", revision.subdirectory


@dataclass
class Search:
    locator: Locator  # takes any tree
    is_dry_run: bool
    python: str  # the target's version
    found: list[Found] = field(default_factory=list)
    others: list[Dependency] = field(default_factory=list)  # that are no extensions
    apex_users: list[Path] = field(default_factory=list)  # the projects for its --for
    _named: list[Dependency] = field(default_factory=list)  # still to be looked up in the index
    _seen: set[tuple[str | None, str | None]] = field(default_factory=set)

    def run(self, dependencies: Iterable[Dependency]) -> None:
        """Look at sources first, as the index may have an unrelated package of the same name."""
        self._add(dependencies)
        known = {each.name for each in self.found if not each.dependency.optional}
        wanted: dict[str, Dependency] = {}
        for each in sorted(self._named, key=lambda each: (bool(each.optional), not each.versions)):
            if each.name not in known:
                wanted.setdefault(each.name, each)
        if apex := wanted.pop(DEFAULT.name, None):  # PyPI's is unrelated
            self.found.append(Found(replace(apex, versions=""), apex.name))
        texts = {name + each.versions: each for name, each in wanted.items()}
        unbuilt = without_wheels([*texts], self.locator)
        for text, each in texts.items():
            if text in unbuilt:
                self._visit(each)
            else:
                self.others.append(each)

    def _add(self, dependencies: Iterable[Dependency], *, is_searched: bool = False) -> None:
        for each in sorted(dependencies, key=lambda each: bool(each.optional)):
            is_typed, name = each.place == TYPED, _likely_name(each)
            is_apex_url = name == DEFAULT.name and is_url(each.source or "")  # it may choose a ref
            if is_apex_url or (is_typed and not each.source):
                self.found.append(Found(each, name))
            elif not each.source:
                (self._named if each.name else self.others).append(each)
            elif (each.source, each.ref) not in self._seen:
                self._seen.add((each.source, each.ref))
                self._visit(each, is_searched=is_searched or is_typed)

    def _visit(self, each: Dependency, *, is_searched: bool = False) -> None:
        """Add a source or an sdist if it is an extension. Else search it, or leave it for pip."""
        # Only a build that needs a repository asks a server that the user has not named.
        is_put_off = each.place != TYPED and bool(self.is_dry_run or each.optional)
        try:
            if isinstance(opened := self._open(each, is_put_off), Found):
                self.found.append(opened)
            elif is_searched:
                self._search(each, opened)
            else:
                self.others.append(each)
        except ApexBuildError as error:
            is_put_off &= isinstance(error, RemoteUnavailableError)
            self.found.append(Found(each, _likely_name(each), error=None if is_put_off else error))

    def _open(self, each: Dependency, is_put_off: bool) -> Found | Checkout:
        """Locate an extension, or return the files of anything else."""
        top, subdirectory = split_subdirectory(each.source or "")
        folder = Path(top, subdirectory)
        if not each.source:
            source = locate_sdist(each.name, each.versions, self.locator)
        elif folder.is_dir() and not (each.ref or layout.is_extension(folder)):
            return _in_place(Path(top), subdirectory)
        else:
            locator = replace(self.locator, offline=self.locator.offline or is_put_off)
            source = locator.locate(each.source, each.ref, lambda: None)
        if saved := self.locator.caches.load_ref(*name_key(source.revision)):
            return Found(each, saved.ref or "", source)
        if not layout.is_extension(folder := source.check_out().folder):
            return source.check_out()
        name = layout.declared_name(folder) or _likely_name(each)
        return Found(each, canonicalize_name(name), source)

    def _search(self, project: Dependency, checkout: Checkout) -> None:
        """Add what a project requires, and what lies below it. Of a submodule, only the latter."""
        root, is_typed = checkout.folder, project.place == TYPED
        listed = [*Reader(root, self.python).project()] if is_typed else []
        if unknown := {*project.extras} - {each.optional for each in listed}:
            cause = f"The project requires nothing {min(unknown)}."
            raise InputError("usage", cause, "--dry-run lists its optional extensions.")

        def below(folder: Path, why: str = project.optional) -> Dependency:
            path = f"{project.place}/" * (not is_typed) + folder.relative_to(root).as_posix()
            why = "a test or an example" if _SIDE_FOLDER.search(path) else why
            return Dependency(f"./{path}", path, source=str(folder), optional=why)

        listed = [replace(d, optional="") if d.optional in project.extras else d for d in listed]
        listed += map(below, layout.packages_below(root))
        self._add(_within(project, checkout, each) for each in listed)
        why = project.optional if checkout.revision.ref else "an empty submodule"
        empty = (folder for folder in _empty_submodules(checkout) if root in folder.parents)
        self._add((_within(project, checkout, below(f, why)) for f in empty), is_searched=True)
        with suppress(InputError):  # it has no use for apex
            if is_typed and (needs := scan(DEFAULT.wanted(), root)):
                self.apex_users.append(root)
                why = "" if needs.required else "the project runs without it"
                for use in (*needs.required, *needs.optional, *needs.flags)[:1]:
                    place = f"{use.file}:{use.line}"
                    self._named.append(Dependency(DEFAULT.name, place, DEFAULT.name, optional=why))


def _in_place(top: Path, subdirectory: str) -> Checkout:
    """Open a project's folder without hashing it, as it may hold data sets."""
    tree = Tree(top)
    repository = Repository.of(top) if tree.submodules else None
    pins = repository.submodule_commits("HEAD") if repository else {}
    return Checkout(Revision("", "folder", subdirectory=subdirectory), tree, pins=pins)


def _empty_submodules(checkout: Checkout) -> dict[Path, str]:
    folders = {checkout.tree.folder / p: p for p in checkout.tree.submodules if p in checkout.pins}
    return {folder: path for folder, path in folders.items() if not any(folder.glob("*"))}


def _within(project: Dependency, checkout: Checkout, each: Dependency) -> Dependency:
    """Name a folder of a project by the project's source, or by that of its empty submodule."""
    top, path = checkout.tree.folder, Path(*split_subdirectory(each.source or ""))
    address, ref = split_subdirectory(project.source or "")[0], project.ref
    for folder, name in _empty_submodules(checkout).items():
        if path.is_relative_to(folder):
            top, address, ref = folder, checkout.submodule_url(name), checkout.pins[name]
    if each.ref or path.is_file() or not path.is_relative_to(top):
        return each
    source = with_subdirectory(address, path.relative_to(top).as_posix())
    return replace(each, source=source, ref=ref)


def _likely_name(each: Dependency) -> str:
    """Name a source after its folder or repository, until it tells its own name."""
    top, subdirectory = split_subdirectory(redact(each.source or ""))
    words = re.findall(r"[a-z\d]+", f"{Path(top).name.removesuffix('.git')} {subdirectory}".lower())
    return each.name or "-".join(words) or "unnamed"
