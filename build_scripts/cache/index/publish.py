"""Writes the indexes to a folder, in an order that lets it be served meanwhile."""

import os
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from apex_build.cache import Entry
from apex_build.cache.entries import (
    DamagedError,
    UnusableError,
    copy_out,
    is_copy,
    wheel_path,
)
from apex_build.cache.index import ownership, pages
from apex_build.cache.index.ownership import PAGE
from apex_build.cache.index.pages import IndexedWheel
from apex_build.cache.inventory import scan
from apex_build.cache.storages.base import Storage
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Caution, Progress, notify
from apex_build.core.files import atomic_write, file_sha256


def publish(storages: Sequence[Storage], folder: Path, url: str | None) -> list[IndexedWheel]:
    """Make `folder` mirror the caches, to be served at `url`. Return its wheels, newest first."""
    ownership.require_page_writable(folder, is_ours=ownership.has_our_front_page(folder))
    entries = _entries(storages)
    wheels = _copy_wheels(storages, entries, folder)
    if not wheels:
        raise InputError(
            "cache-empty",
            f"There is no usable wheel in {', '.join(s.location for s in storages)}.",
            "Run `apex-build` first, or name the cache with --cache.",
        )
    content = dict(_pages(wheels, url or folder.resolve().as_uri(), url is None))
    keep = {folder / path for path in [*content, *(wheel.path for wheel in wheels)]}
    outdated = list(ownership.outdated_files(folder, keep))
    if any(path.suffix == ".whl" for path in outdated):
        _require_none_empty(storages, entries)
    for page, html in content.items():
        with atomic_write(folder / page) as partial:
            partial.write_text(html, encoding="utf-8", errors="xmlcharrefreplace")
    for path in outdated:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            path.parent.rmdir()
    return wheels


def _entries(storages: Sequence[Storage]) -> list[Entry]:
    found = scan(storages)
    if found.failures:
        raise _incomplete(" ".join(found.failures))
    for problem in found.problems:
        notify(Caution(problem))
    return found.entries


def _require_none_empty(storages: Sequence[Storage], entries: Sequence[Entry]) -> None:
    """Raise if a cache is empty, as an unmounted folder or a mistyped S3 prefix would be."""
    nonempty = {entry.location for entry in entries}
    if empty := ", ".join(s.location for s in storages if s.location not in nonempty):
        raise _incomplete(f"Wheels would be withdrawn while {empty} is empty, as if unmounted.")


def _incomplete(cause: str) -> UnsupportedError:
    """Make the error for a run that would wrongly remove wheels that users have pinned."""
    fix = "No page was changed. Try again, or leave that cache out with --cache."
    return UnsupportedError("cache-unreadable", cause, fix)


def _copy_wheels(
    storages: Sequence[Storage], entries: Sequence[Entry], folder: Path
) -> list[IndexedWheel]:
    by_location = {storage.location: storage for storage in storages}
    wheels: dict[str, IndexedWheel] = {}
    for done, wheel in enumerate(map(IndexedWheel, entries)):
        notify(Progress(done, len(entries), "wheels"))
        storage = by_location[wheel.entry.location]
        if wheel.path not in wheels and _copy(storage, wheel.entry, folder / wheel.path):
            wheels[wheel.path] = wheel
    return sorted(wheels.values(), key=lambda wheel: -wheel.entry.built_at)


def _copy(storage: Storage, entry: Entry, destination: Path) -> bool:
    for parent in (destination.parent.parent, destination.parent):
        ownership.require_page_writable(parent, is_ours=ownership.has_our_page(parent))
    if is_copy(destination, entry):
        return True
    if os.path.lexists(destination):
        _save_if_changed(destination)
    try:
        copy_out(storage, entry, destination)
    except DamagedError as error:
        notify(Caution(f"{entry.filename} in {entry.location} is left out: {error}."))
        return False
    except UnusableError as error:
        raise _incomplete(f"{entry.filename} in {entry.location}: {error}.") from error
    if risk := storage.tampering_risk(wheel_path(entry)):
        notify(Caution(f"{entry.filename} is code, and {risk}."))
    return True


def _save_if_changed(wheel: Path) -> None:
    """Rename a published wheel that was damaged or edited since. Raise if we never published it."""
    if not (published := ownership.listed_wheels(wheel.parent).get(wheel)):
        raise ownership.in_the_way(wheel)
    if file_sha256(wheel) != published:
        saved = wheel.rename(wheel.with_suffix(f".changed-{uuid.uuid4().hex[:8]}"))
        notify(Caution(f"A wheel has changed since it was published, and is kept as {saved}."))


def _pages(wheels: Sequence[IndexedWheel], url: str, guessed: bool) -> Iterator[tuple[str, str]]:
    """Yield each page's path and HTML, innermost first so that no link is ever dead."""
    indexes: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for wheel in wheels:
        indexes[wheel.index][wheel.project].append(wheel.entry)
    for index, projects in indexes.items():
        for project, entries in projects.items():
            yield f"{index}/{project}/{PAGE}", pages.project_page(project, entries)
        yield f"{index}/{PAGE}", pages.index_page(index, projects)
    yield PAGE, pages.front_page(wheels, url, guessed=guessed)
