"""Finds the extras that a build has looked for, and puts them into its copy of the source.

Extras are what a source's digest leaves out: files that git ignores or builds leave behind,
submodules, git's own history, and what lies around a package's subdirectory. A build starts without
them, and reports the paths that it looks for as glob patterns. What those match is copied in, and
the wheel is then cached on the condition that the same patterns match the same things.
"""

import glob
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from apex_build.core.events import Caution, Note, notify
from apex_build.source import content, history, snapshot
from apex_build.source.checkout import Checkout
from apex_build.source.content import Tree
from apex_build.source.git import Mirror, RemoteUnavailableError, Repository

# These stand among the patterns, as resources/scripts/watch.py writes them.
HISTORY, BRANCH = ".git", ".git/HEAD"
ANYTHING = ":anything"  # a program ran whose reading cannot be followed
UNWATCHED = ":unwatched"  # nor can that of a Python before 3.9, but it needs no submodule fetched
OVERWRITTEN = "!"  # before a path that the build wrote without reading it
EMPTY = "empty"  # the fingerprint of a submodule that cannot be had
_SMALL_FILES = 1000
_JOB_OUTPUT = (".log", ".out", ".err", ".whl")  # which every run changes


def find(checkout: Checkout, patterns: Collection[str]) -> dict[str, str]:
    """Return a fingerprint of each extra that the patterns match, by path."""
    tree = checkout.tree
    found = {
        name: "folder" if (tree.folder / name).is_dir() else tree.fingerprint(name).hex()
        for name in _matching_files(tree, patterns)
    }
    for path in tree.submodules:
        is_there = UNWATCHED in patterns and Repository.of(tree.folder / path)
        if is_there or ANYTHING in patterns or any(_reaches(each, path) for each in patterns):
            found[path] = _submodule_state(checkout, path)
    if HISTORY in patterns and checkout.repository and checkout.revision.commit:
        found[HISTORY] = checkout.repository.history_digest(checkout.revision.commit)
    if BRANCH in patterns and checkout.repository and tree.status is not None:
        found[BRANCH] = checkout.repository.branch
    return dict(sorted(found.items()))


def worth_keeping(checkout: Checkout, patterns: Iterable[str]) -> set[str]:
    """Drop the patterns that can match no extra, and shorten those into a submodule to its path."""
    folders = [glob.escape(path) for path in checkout.tree.submodules]
    kept = (
        p
        for p in patterns
        if p in (HISTORY, BRANCH) or not content.is_left_by_builds(p.lstrip("!"))
    )
    return {next((each for each in folders if p.startswith(f"{each}/")), p) for p in kept}


def is_no_file(name: str, state: str) -> bool:
    """Tell the extras that a build has without their being copied."""
    return name in (HISTORY, BRANCH) or state == EMPTY


def are_edits(checkout: Checkout, found: dict[str, str]) -> bool:
    """Tell whether any of these is more than the commit and its submodules' pinned commits."""
    submodules, pins = checkout.tree.submodules, checkout.pins
    files = (name for name in found.keys() - submodules if found[name] != "folder")
    places = {place.as_posix() for name in files for place in (Path(name), *Path(name).parents)}
    is_moved = any(found[name] not in (EMPTY, pins.get(name)) for name in found.keys() & submodules)
    return is_moved or not places.isdisjoint(checkout.tree.status or ())


def copy(checkout: Checkout, names: Iterable[str], destination: Path, *, offline: bool) -> None:
    """Copy extras that `find` has named. A submodule that cannot be had stays empty."""
    for name in names:
        if name in checkout.tree.submodules:
            _copy_submodule(checkout, name, destination / name, offline)
        elif name not in (HISTORY, BRANCH):
            checkout.tree.copy(destination, [name])


def name_empty_submodules(checkout: Checkout, patterns: Collection[str]) -> None:
    for path in (path for path, state in find(checkout, patterns).items() if state == EMPTY):
        fix = "Run `git submodule update --init --recursive` in the source, or give its URL."
        notify(Caution(f"The build may need the submodule {path}, which is empty. {fix}"))


def _matching_files(tree: Tree, patterns: Collection[str]) -> set[str]:
    extras, real = set(tree.extras), tree.folder.resolve()
    names = {*_small_extras(tree)} if {ANYTHING, UNWATCHED} & {*patterns} else set()
    for pattern in patterns if extras else ():
        folder, slash, last = pattern.rpartition("/")
        # To glob a * leaves out hidden files, and to a listing or MANIFEST.in it does not.
        for each in (pattern, *[f"{folder}{slash}.{last}"] * last.startswith("*")):
            for name in glob.iglob(each, root_dir=tree.folder, recursive=True):
                behind_links = Path(os.path.relpath(os.path.realpath(real / name), real))
                # What lies behind a link within the tree is copied to where that leads.
                is_inside = behind_links.parts[:1] != ("..",) and behind_links != Path(name)
                links = (p for p in (Path(name), *Path(name).parents) if (real / p).is_symlink())
                for path in (behind_links, *links) if is_inside else (Path(name),):
                    if not extras.isdisjoint(part.as_posix() for part in (path, *path.parents)):
                        names.add(path.as_posix())
                content.require_within_limits(len(names), 0, f"What the build reads of {real}")
    names -= {pattern[1:] for pattern in patterns if pattern.startswith(OVERWRITTEN)}
    names = {n for n in names if os.path.isfile(real / n) or os.path.isdir(real / n)}
    submodules = tuple(f"{path}/" for path in tree.submodules)  # each counts as one
    names = {n for n in names if not (content.is_left_by_builds(n) or n.startswith(submodules))}
    size = sum((real / name).stat().st_size for name in names)
    content.require_within_limits(0, size, f"What the build reads of {real}")
    return names


def _small_extras(tree: Tree) -> Iterator[str]:
    """Yield the extras' files, except those of data sets: folders that hold many or large ones."""
    groups: dict[str, list[Path]] = defaultdict(list)
    for name in (name for name in tree.extras if not name.endswith(_JOB_OUTPUT)):
        path = tree.folder / name
        if path.is_dir():
            groups[f"{name}/"] = [path, *islice(path.rglob("*"), _SMALL_FILES)]
        elif path.is_file() and path.stat().st_size <= content.LARGE_BYTES:
            groups[os.path.dirname(name)].append(path)
    for paths in (paths for paths in groups.values() if len(paths) <= _SMALL_FILES):
        if sum(path.stat().st_size for path in paths if path.is_file()) <= content.LARGE_BYTES:
            names = (path.relative_to(tree.folder).as_posix() for path in paths)
            yield from (name for name in names if not name.endswith(_JOB_OUTPUT))


def _reaches(pattern: str, folder: str) -> bool:
    """Tell whether a pattern names `folder` itself, or may match something in it."""
    wanted, parts = pattern.split("/"), folder.split("/")
    for each, part in zip(wanted, parts, strict=False):
        if each == "**":
            return True
        if not fnmatchcase(part, each):
            return False
    return len(wanted) > len(parts) or pattern == glob.escape(folder)


def _submodule_state(checkout: Checkout, path: str) -> str:
    """Return a submodule's commit or, if it has edits, the digest of its files."""
    folder = checkout.tree.folder / path
    if not (own := Repository.of(folder)):
        return checkout.pins[path] if _can_fetch(checkout, path) else EMPTY
    with suppress(RemoteUnavailableError):
        status = own.status(folder)
        if status is not None and all(map(content.is_left_by_builds, status)):
            return own.commit_of("HEAD") or EMPTY
    return Tree(folder, is_whole=True).digest()


def _can_fetch(checkout: Checkout, path: str) -> bool:
    """Only a source that came from a URL asks servers. A local one has its clone's submodules."""
    if path not in checkout.pins:
        return False
    local = checkout.clone and Repository.of(checkout.clone / path)
    return bool(checkout.url or (local and local.commit_of(checkout.pins[path])))


def _copy_submodule(checkout: Checkout, path: str, destination: Path, offline: bool) -> None:
    if own := Repository.of(folder := checkout.tree.folder / path):
        Tree(folder, is_whole=True).copy(destination)
        with suppress(RemoteUnavailableError):
            head = replace(checkout.revision, commit=own.commit_of("HEAD"))
            history.attach(
                Checkout(head, Tree(folder, status=own.status(folder)), own), destination
            )
    elif _can_fetch(checkout, path):
        inner = _pinned_checkout(checkout, path, offline)
        inner.tree.copy(destination)
        copy(inner, inner.tree.submodules, destination, offline=offline)
        history.attach(inner, destination)


def _pinned_checkout(checkout: Checkout, path: str, offline: bool) -> Checkout:
    commit, url = checkout.pins[path], checkout.submodule_url(path)
    if checkout.clone and (local := Repository.of(checkout.clone / path)):
        return replace(snapshot.of_commit(local, commit, url), clone=checkout.clone / path)
    mirror = Mirror(url)
    if not mirror.commit_of(commit) and not offline:
        notify(Note(f"Fetching the submodule {path}"))
        mirror.update(commit)
    if not mirror.commit_of(commit):
        cause = f"Commit {commit[:8]} of the submodule {path} cannot be had from {mirror.label}."
        fix = "Check that URL, or give --source a clone that has its submodules."
        raise RemoteUnavailableError("offline" if offline else "git-failed", cause, fix)
    return replace(snapshot.of_commit(mirror.repository, commit, url), url=mirror.url)
