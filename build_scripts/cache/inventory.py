"""Lists what whole caches and apex-build's home contain, for `cache` and `index`."""

import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from apex_build.cache import entries
from apex_build.cache.entries import Damage, Entry
from apex_build.cache.lease import LeaseOwner, current_user
from apex_build.cache.objects import OBJECT_PATH, damage
from apex_build.cache.refs import REFS
from apex_build.cache.storages.base import (
    BUCKET_NAME,
    LISTING,
    OBJECTS,
    ROOT,
    File,
    Storage,
    reason,
)
from apex_build.cache.storages.folder import Folder
from apex_build.core import home
from apex_build.core.arch import arch_list
from apex_build.core.files import PARTIAL_NAME, is_real_file, size_of
from apex_build.core.scratch import abandoned_folders

# A lease or partial file in use changes every few seconds; the margin is for a file server's clock.
_STALE_AFTER = 3600
_REQUESTS_AT_ONCE = 8

# A file that cannot be read as an entry is ours only if it is named as we name them.
BUILT_NAME = re.compile(r"\w+-[\w.!]+\+[\w.]+\.h[0-9a-f]{8,}(-[\w.]+){3}\.(whl|json)")
_LEASE_NAME = re.compile(r"[0-9a-f]{16}\.\d+\.lease")
_REF_PATH = re.compile(
    rf"{REFS}/[0-9a-f]{{32}}/((ref-[0-9a-f]{{32}}|commit-[0-9a-f]+|listing)\.json|{PARTIAL_NAME})"
)

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Scan:
    entries: list[Entry] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # caches that could not be read to the end

    @property
    def problems(self) -> list[str]:
        return [*self.failures, *(f"{damage}." for damage in self.damage)]


def scan(storages: Sequence[Storage], *, read_wheels: bool = False) -> Scan:
    """Read every entry, in the order of the caches. `read_wheels` also checks their hashes."""
    result = Scan()
    for storage in storages:
        try:
            storage.require_present()
            items = _read_all(storage, read_wheels)
            result.damage += _damaged_objects(storage) if read_wheels else []
        except OSError as error:
            result.failures.append(f"Cannot read the cache {storage.location}: {reason(error)}.")
        else:
            result.entries += [item for item in items if isinstance(item, Entry)]
            result.damage += [item for item in items if isinstance(item, Damage) and _is_ours(item)]
    return result


def describe(entry: Entry) -> str:
    """Name a wheel by what was asked for."""
    record, revision, target = entry.record, entry.record.revision, entry.record.target
    commit = revision.commit and revision.commit[:8] + " with edits" * revision.edited
    ref = None if (revision.commit or "").startswith(revision.ref or "") else revision.ref
    source = " ".join(filter(None, [ref, commit])) or f"{revision.origin} {revision.digest[:8]}"
    extensions = "all" if record.all_extensions else " ".join(record.extensions) or "none"
    return (
        f"{entry.filename.partition('-')[0]} {source}, torch {target.torch}, "
        f"Python {target.python} {target.platform.removeprefix('linux_')}, "
        f"arch {arch_list(record.archs) or 'none'}, ext {extensions}"
    )


def _is_ours(item: Entry | Damage) -> bool:
    return isinstance(item, Entry) or bool(BUILT_NAME.fullmatch(item.path.rpartition("/")[2]))


def _read_all(storage: Storage, read_wheels: bool) -> Sequence[Entry | Damage | None]:
    buckets = map_over(storage, partial(entries.entry_paths, storage), entries.buckets(storage))
    items = map_over(storage, partial(entries.read_entry, storage), chain.from_iterable(buckets))
    return map_over(storage, partial(_check_wheel, storage), items) if read_wheels else items


def _damaged_objects(storage: Storage) -> list[Damage]:
    """Hash the compiled objects. A web server cannot list them."""
    files = [] if storage.remote and storage.read_only else storage.files(OBJECTS)
    names = (file.path for file in files if OBJECT_PATH.fullmatch(file.path))
    manifests = [name for name in names if name.endswith(".json") and not name.endswith(LISTING)]
    found = zip(manifests, map_over(storage, partial(damage, storage), manifests), strict=True)
    return [Damage(storage.location, path, fault) for path, fault in found if fault]


def _check_wheel(storage: Storage, item: Entry | Damage | None) -> Entry | Damage | None:
    """Hash an entry's wheel. Return None if the entry is gone; raise OSError if unreachable."""
    if not isinstance(item, Entry):
        return item
    path = entries.entry_path(item)
    try:
        entries.check(storage, item)
    except entries.DamagedError as error:
        if (current := entries.read_entry(storage, path)) != item:  # pruned or rebuilt just now
            return _check_wheel(storage, current)
        return Damage(storage.location, path, str(error))
    except entries.UnusableError as error:
        raise OSError(f"{path}: {error}") from error
    return item


def map_over(storage: Storage, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over `items`, concurrently for a remote storage to overlap its round trips."""
    if not storage.remote:
        return list(map(function, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, items))


@dataclass(frozen=True)
class CacheItem:
    """Something that `cache prune` can remove."""

    kind: str  # "wheels", "damaged", "leftovers", "refs", "scratch", or an area of the home
    name: str  # for people; empty for the kinds whose many items are shown as one
    path: str
    size: int
    used_at: float
    in_use: bool
    remove: Callable[[], bool]  # False if it turned out to be in use


class Inventory:
    """A snapshot of one cache's files."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._buckets: dict[str, dict[str, File]] = defaultdict(dict)
        self._refs: list[File] = []
        self._objects: dict[str, list[File]] = defaultdict(list)  # by key
        for file in storage.files(OBJECTS):
            if OBJECT_PATH.fullmatch(file.path) and self._is_plain(file):
                self._objects[file.path.rpartition("/")[0]].append(file)
        for file in storage.files(ROOT):
            folder, _, name = file.path.rpartition("/")
            if BUCKET_NAME.fullmatch(folder.removeprefix(f"{ROOT}/")):
                self._buckets[folder][name] = file
            elif _REF_PATH.fullmatch(file.path) and self._is_plain(file):
                self._refs.append(file)

    def items(self, *, read_wheels: bool) -> list[CacheItem]:
        buckets = map_over(
            self._storage, lambda b: list(self._in_bucket(b, read_wheels)), self._buckets
        )
        refs = [self._item("refs", self._refs, in_use=False)] if self._refs else []
        damaged = {d.path for d in _damaged_objects(self._storage)} if read_wheels else set()
        return [*(item for bucket in buckets for item in bucket), *self.objects(damaged), *refs]

    def objects(self, damaged: Set[str] = frozenset()) -> list[CacheItem]:
        return [
            self._item("damaged" if damaged & {f.path for f in files} else "objects", files, False)
            for files in self._objects.values()
        ]

    def is_this_user_building(self) -> bool:
        owners = (owner for folder in self._buckets for owner in self._lease_owners(folder))
        return any(owner and owner.user == current_user() for owner in owners)

    def update_listings(self) -> None:
        """Rewrite outdated listings, including those that a killed builder left."""
        ours = [
            folder
            for folder, names in self._buckets.items()
            if any(name == LISTING or BUILT_NAME.fullmatch(name) for name in names)
        ]
        map_over(self._storage, self._storage.write_listing, ours)
        if ours:
            self._storage.write_listing(ROOT)

    def _in_bucket(self, folder: str, read_wheels: bool) -> Iterator[CacheItem]:
        """Yield a bucket's items. Unknown files are skipped, so they are never pruned."""
        files, busy = self._buckets[folder], bool(self._lease_owners(folder))
        plain = {name: file for name, file in files.items() if self._is_plain(file)}
        for name, file in plain.items():
            if entries.ENTRY_NAME.fullmatch(name):
                item = entries.read_entry(self._storage, file.path)
                item = _check_wheel(self._storage, item) if read_wheels else item
                if item and _is_ours(item):
                    wheel = plain.get(name.removesuffix(".json") + ".whl")
                    both = [file, wheel] if wheel else [file]
                    if isinstance(item, Damage):
                        yield self._item("damaged", both, busy)
                    else:
                        yield self._item("wheels", both, busy, describe(item))
            elif (
                re.fullmatch(PARTIAL_NAME, name)
                or _LEASE_NAME.fullmatch(name)
                or (BUILT_NAME.fullmatch(name) and name.removesuffix(".whl") + ".json" not in files)
            ):
                yield self._item("leftovers", [file], busy)

    def _is_plain(self, file: File) -> bool:
        """Tell a file from a link, which only a user makes."""
        storage = self._storage
        return not isinstance(storage, Folder) or is_real_file(storage.root / file.path)

    def _lease_owners(self, folder: str) -> list[LeaseOwner | None]:
        """List the owners of live leases, with None for a lease that is unreadable just now."""
        leases = [
            file for name, file in self._buckets[folder].items() if _LEASE_NAME.fullmatch(name)
        ]
        owners = [
            LeaseOwner.read(self._storage, lease.path)
            for lease in leases
            if not is_stale(lease.modified_at)
        ]
        return [owner for owner in owners if not (owner and owner.is_known_dead())]

    def _item(self, kind: str, files: Sequence[File], in_use: bool, name: str = "") -> CacheItem:
        """Group files into one item. They are removed in order: an entry before its wheel."""

        def remove() -> bool:
            for file in files:
                self._storage.delete(file.path)
            return True

        path = f"{self._storage.location}/{REFS if kind == 'refs' else files[-1].path}"
        size, used_at = sum(f.size for f in files), max(f.modified_at for f in files)
        return CacheItem(kind, name, path, size, used_at, in_use, remove)


def home_items(*, in_use: bool) -> list[CacheItem]:
    def listed(item: home.Item) -> CacheItem:
        name = "" if item.area in ("objects", "logs") else home.label_of(item.path)
        remove = partial(home.remove, item)
        return CacheItem(item.area, name, str(item.path), item.size, item.used_at, in_use, remove)

    return [*map(listed, home.items())]


def scratch_items() -> list[CacheItem]:
    def remove(folder: Path) -> bool:
        shutil.rmtree(folder)
        return True

    items = []
    for path in abandoned_folders():
        with suppress(FileNotFoundError):  # another prune is removing it
            size, used_at = size_of(path), path.stat().st_mtime
            items.append(
                CacheItem("scratch", "", str(path), size, used_at, False, partial(remove, path))
            )
    return items


def is_stale(modified_at: float) -> bool:
    return time.time() - modified_at > _STALE_AFTER
