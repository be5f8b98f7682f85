"""All that `cache prune` could remove, from caches and from apex-build's home, in one shape."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from apex_build.cache import entries
from apex_build.cache.lease import LeaseOwner, current_user
from apex_build.cache.refs import REFS
from apex_build.cache.scan import examine, map_over
from apex_build.cache.storages.base import BUCKET_NAME, ROOT, File, Storage
from apex_build.core import home

# A lease or a partial file that is in use changes every few seconds. The rest of this is for the
# file server's clock, which may disagree with ours. Misjudging costs a build, and no more.
_SILENT_FOR_GOOD = 3600


@dataclass(frozen=True)
class CacheItem:
    kind: str  # "wheels", "damaged", "leftovers", "refs", or an area of the home
    path: str
    size: int
    used_at: float
    in_use: bool
    remove: Callable[[], bool]  # False if it turned out to be in use


class Inventory:
    """The files of one cache, as they were when this was made."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._buckets: dict[str, dict[str, File]] = defaultdict(dict)
        self._refs: list[File] = []
        for file in storage.files(ROOT):
            folder, _, name = file.path.rpartition("/")
            if BUCKET_NAME.fullmatch(folder.removeprefix(f"{ROOT}/")):
                self._buckets[folder][name] = file
            elif folder.startswith(f"{REFS}/"):
                self._refs.append(file)

    def holdings(self, *, read_wheels: bool) -> list[CacheItem]:
        buckets = map_over(
            self._storage, lambda b: list(self._in_bucket(b, read_wheels)), self._buckets
        )
        refs = [self._holding("refs", self._refs, in_use=False)] if self._refs else []
        return [*(holding for bucket in buckets for holding in bucket), *refs]

    def is_this_user_building(self) -> bool:
        builders = (holder for folder in self._buckets for holder in self._builders(folder))
        return any(holder and holder.user == current_user() for holder in builders)

    def relist(self) -> None:
        """Bring the listings up to date, also those that a killed builder left behind."""
        map_over(self._storage, self._storage.write_listing, self._buckets)
        if self._buckets:
            self._storage.write_listing(ROOT)

    def _in_bucket(self, folder: str, read_wheels: bool) -> Iterator[CacheItem]:
        """Whatever this version does not understand is passed over, and so left alone."""
        files, busy = self._buckets[folder], bool(self._builders(folder))
        for name, file in files.items():
            if entries.ENTRY_NAME.fullmatch(name):
                item = entries.read_entry(self._storage, file.path)
                if item := examine(self._storage, item) if read_wheels else item:
                    wheel = files.get(name.removesuffix(".json") + ".whl")
                    kind = "damaged" if isinstance(item, entries.Damage) else "wheels"
                    yield self._holding(kind, [file, wheel] if wheel else [file], busy)
            elif name.endswith((".partial", ".lease")) or (
                name.endswith(".whl") and name.removesuffix(".whl") + ".json" not in files
            ):
                yield self._holding("leftovers", [file], busy)

    def _builders(self, folder: str) -> list[LeaseOwner | None]:
        """None stands for one whose lease cannot be read at this moment."""
        leases = [file for name, file in self._buckets[folder].items() if name.endswith(".lease")]
        holders = [
            LeaseOwner.read(self._storage, lease.path)
            for lease in leases
            if not is_long_silent(lease.modified_at)
        ]
        return [holder for holder in holders if not (holder and holder.is_known_dead())]

    def _holding(self, kind: str, files: Sequence[File], in_use: bool) -> CacheItem:
        """The files go in their order: an entry before its wheel, so that no reader is misled."""

        def remove() -> bool:
            for file in files:
                self._storage.delete(file.path)
            return True

        path = f"{self._storage.location}/{REFS if kind == 'refs' else files[-1].path}"
        size, used_at = sum(f.size for f in files), max(f.modified_at for f in files)
        return CacheItem(kind, path, size, used_at, in_use, remove)


def home_items(*, in_use: bool) -> list[CacheItem]:
    return [
        CacheItem(
            item.area, str(item.path), item.size, item.used_at, in_use, partial(home.remove, item)
        )
        for item in home.items()
    ]


def is_long_silent(modified_at: float) -> bool:
    return time.time() - modified_at > _SILENT_FOR_GOOD
