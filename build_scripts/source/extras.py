"""Finds the extras that a build has looked for, and puts them into its copy of the source.

Extras are what a source's digest leaves out: files that git ignores or builds leave behind,
submodules, and git's own history. A build starts without them, and reports the paths that it looks
for as glob patterns. What those match is copied in, and the wheel is then cached on the condition
that the same patterns match the same things.
"""

import glob
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from urllib.parse import urljoin

from apex_build.core.events import Note, notify
from apex_build.source import content, snapshot
from apex_build.source.checkout import Checkout
from apex_build.source.content import Tree
from apex_build.source.git import Mirror, RemoteUnavailableError, Repository

HISTORY = ".git"
ANYTHING = ":anything"  # in place of a pattern: a program ran whose reading cannot be followed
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
        if any(_reaches(pattern, path) for pattern in patterns):
            found[path] = _submodule_state(checkout, path)
    if HISTORY in patterns and checkout.repository and checkout.revision.commit:
        found[HISTORY] = checkout.repository.history_digest(checkout.revision.commit)
    return dict(sorted(found.items()))


def worth_keeping(checkout: Checkout, patterns: Iterable[str]) -> set[str]:
    """Drop the patterns that can match no extra, and shorten those into a submodule to its path."""
    folders = [glob.escape(path) for path in checkout.tree.submodules]
    kept = (p for p in patterns if p == HISTORY or not content.is_left_by_builds(p))
    return {next((each for each in folders if p.startswith(f"{each}/")), p) for p in kept}


def are_edits(checkout: Checkout, found: dict[str, str]) -> bool:
    """Tell whether any of these is more than the commit and its submodules' pinned commits."""
    return any(
        name != HISTORY and state not in ("folder", EMPTY, checkout.pins.get(name))
        for name, state in found.items()
    )


def copy(checkout: Checkout, names: Iterable[str], destination: Path, *, offline: bool) -> None:
    """Copy extras that `find` has named. A submodule that cannot be had stays empty."""
    for name in names:
        if name in checkout.tree.submodules:
            _copy_submodule(checkout, name, destination / name, offline)
        elif name != HISTORY:
            checkout.tree.copy(destination, [name])


def _matching_files(tree: Tree, patterns: Collection[str]) -> set[str]:
    extras, real = set(tree.extras), tree.folder.resolve()
    names = {*_small_extras(tree)} if ANYTHING in patterns else set()
    for pattern in patterns if extras else ():
        folder, slash, last = pattern.rpartition("/")
        # To glob a * leaves out hidden files, and to a listing or MANIFEST.in it does not.
        for each in (pattern, *[f"{folder}{slash}.{last}"] * last.startswith("*")):
            for name in glob.iglob(each, root_dir=tree.folder, recursive=True):
                behind_links = Path(os.path.relpath(os.path.realpath(real / name), real))
                for path in (Path(name), behind_links):
                    if not extras.isdisjoint(part.as_posix() for part in (path, *path.parents)):
                        names.add(path.as_posix())
                content.require_within_limits(len(names), 0, f"What the build reads of {real}")
    names = {n for n in names if os.path.exists(real / n) and not content.is_left_by_builds(n)}
    size = sum((real / name).stat().st_size for name in names)
    content.require_within_limits(0, size, f"What the build reads of {real}")
    return names


def _small_extras(tree: Tree) -> Iterator[str]:
    """Yield the extras' files, except those of data sets."""
    for name in tree.extras:
        path = tree.folder / name
        entries = islice(path.rglob("*") if path.is_dir() else [path], _SMALL_FILES + 1)
        sizes = {entry: entry.stat().st_size for entry in entries if entry.exists()}
        if len(sizes) <= _SMALL_FILES and sum(sizes.values()) <= content.LARGE_BYTES:
            files = (entry.relative_to(tree.folder).as_posix() for entry in sizes)
            yield from (file for file in files if not file.endswith(_JOB_OUTPUT))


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
    if Repository.of(folder := checkout.tree.folder / path):
        Tree(folder, is_whole=True).copy(destination)
    elif _can_fetch(checkout, path):
        inner = _pinned_checkout(checkout, path, offline)
        inner.tree.copy(destination)
        copy(inner, inner.tree.submodules, destination, offline=offline)


def _pinned_checkout(checkout: Checkout, path: str, offline: bool) -> Checkout:
    commit, url = checkout.pins[path], checkout.tree.submodules[path]
    if checkout.clone and (local := Repository.of(checkout.clone / path)):
        return Checkout.of(snapshot.of_commit(local, commit), url, clone=checkout.clone / path)
    mirror = Mirror(urljoin(f"{checkout.url}/", url) if url.startswith(("./", "../")) else url)
    if not mirror.commit_of(commit) and not offline:
        notify(Note(f"Fetching the submodule {path}"))
        mirror.fetch_one(commit)
    if not mirror.commit_of(commit):
        cause = f"Commit {commit[:8]} of the submodule {path} cannot be had from {mirror.label}."
        fix = "Check that URL and the network, or give --source a clone that has its submodules."
        raise RemoteUnavailableError("offline" if offline else "no-network", cause, fix)
    return Checkout.of(snapshot.of_commit(mirror.repository, commit), url, url=mirror.url)
