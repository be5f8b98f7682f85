"""Makes a folder mirror the caches, in an order that lets it be served meanwhile."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from apex_build.cache import Entry
from apex_build.cache.entries import DamagedError, UnusableError, copy_out, holds, wheel_path
from apex_build.cache.index import pages
from apex_build.cache.index.offer import INDEX_NAME, Offer
from apex_build.cache.scan import scan
from apex_build.cache.storages.base import Storage
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Caution, Notify, Progress
from apex_build.core.files import atomic_write

PAGE = "index.html"


def publish(
    storages: Sequence[Storage], folder: Path, url: str | None, notify: Notify
) -> list[Offer]:
    """`url` is where the folder will be served, if that is known. Newest wheels come first."""
    _require_free(folder)
    entries = _entries(storages, notify)
    offers = _copy_wheels(storages, entries, folder, notify)
    if not offers:
        raise InputError(
            "cache-empty",
            f"There is no usable wheel in {', '.join(s.location for s in storages)}.",
            "Run `apex-build` first, or name the cache with --cache.",
        )
    content = dict(_pages(offers, url or pages.file_url(folder), url is None))
    outdated = _outdated(folder, {folder / path for path in [*content, *(o.path for o in offers)]})
    if any(path.suffix == ".whl" for path in outdated):
        _require_none_empty(storages, entries)
    for path, html in content.items():
        with atomic_write(folder / path) as partial:
            partial.write_text(html, encoding="utf-8", errors="xmlcharrefreplace")
    _withdraw(outdated)
    return offers


def _require_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError("index-invalid", f"{folder} is not a folder.", "Name a new folder.")
    if (folder / PAGE).exists() and not _is_ours(folder / PAGE):
        cause = f"{folder / PAGE} was not written by apex-build, and would be lost."
        raise InputError("index-invalid", cause, "Name a new folder, which may be inside that one.")


def _is_ours(page: Path) -> bool:
    return page.is_file() and pages.SIGNATURE.encode() in page.read_bytes()


def _entries(storages: Sequence[Storage], notify: Notify) -> list[Entry]:
    found = scan(storages)
    if found.failures:
        raise _incomplete(" ".join(found.failures))
    for problem in found.problems:
        notify(Caution(problem))
    return found.entries


def _require_none_empty(storages: Sequence[Storage], entries: Sequence[Entry]) -> None:
    """A mount point without its filesystem, or a mistyped S3 prefix, reads as an empty cache."""
    stocked = {entry.location for entry in entries}
    if empty := ", ".join(s.location for s in storages if s.location not in stocked):
        raise _incomplete(f"Wheels would be withdrawn while {empty} is empty, as if unmounted.")


def _incomplete(cause: str) -> UnsupportedError:
    """Going on would withdraw wheels that people have pinned."""
    fix = "No page was changed. Try again, or leave that cache out with --cache."
    return UnsupportedError("cache-unreadable", cause, fix)


def _copy_wheels(
    storages: Sequence[Storage], entries: Sequence[Entry], folder: Path, notify: Notify
) -> list[Offer]:
    by_location = {storage.location: storage for storage in storages}
    offers: dict[str, Offer] = {}
    for done, offer in enumerate(map(Offer, entries)):
        notify(Progress(done, len(entries), "wheels"))
        storage = by_location[offer.entry.location]
        if offer.path not in offers and _copy(storage, offer.entry, folder / offer.path, notify):
            offers[offer.path] = offer
    return sorted(offers.values(), key=lambda offer: -offer.entry.built_at)


def _copy(storage: Storage, entry: Entry, destination: Path, notify: Notify) -> bool:
    if holds(destination, entry):
        return True
    try:
        copy_out(storage, entry, destination)
    except DamagedError as error:
        notify(Caution(f"{entry.filename} in {entry.location} is left out: {error}."))
        return False
    except UnusableError as error:
        raise _incomplete(f"{entry.filename} in {entry.location}: {error}.") from error
    if exposure := storage.exposure(wheel_path(entry)):
        notify(Caution(f"{entry.filename} is code, and {exposure}."))
    return True


def _pages(offers: Sequence[Offer], url: str, guessed: bool) -> Iterator[tuple[str, str]]:
    """Innermost first, so that no link is ever dead."""
    indexes: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for offer in offers:
        indexes[offer.index][offer.project].append(offer.entry)
    for index, projects in indexes.items():
        for project, entries in projects.items():
            yield f"{index}/{project}/{PAGE}", pages.project_page(project, entries)
        yield f"{index}/{PAGE}", pages.index_page(index, projects)
    yield PAGE, pages.front_page(offers, url, guessed=guessed)


def _outdated(folder: Path, keep: set[Path]) -> list[Path]:
    """What an earlier run wrote and the caches no longer have, and nothing else."""
    return [
        path
        for index in folder.iterdir()
        if INDEX_NAME.fullmatch(index.name) and _is_ours(index / PAGE)
        for path in [*index.glob(f"*/{PAGE}"), *index.glob("*/*.whl"), index / PAGE]
        if path not in keep
    ]


def _withdraw(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            path.parent.rmdir()
