"""Several caches as one: read in order, and written to the first that allows it."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from apex_build.cache import entries, refs
from apex_build.cache.entries import Entry
from apex_build.cache.match import (
    bucket_distance,
    bucket_of,
    differ_only_in_rules,
    differences,
    distance,
    is_same_release,
)
from apex_build.cache.storages.base import Storage, UnreachableError, reason
from apex_build.cache.storages.locations import open_storages
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Caution, Notify
from apex_build.core.record import Check, Record
from apex_build.core.spec import Revision, Spec

if TYPE_CHECKING:
    from apex_build.cache.lease import Lease

_NEAREST_BUCKETS = 16
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0

T = TypeVar("T")
Accept = Callable[[Record], bool]


class Caches:
    """A cache that fails is a warning, given once. It never fails a build."""

    def __init__(self, storages: Sequence[Storage], notify: Notify) -> None:
        self._storages = storages
        self._notify = notify
        self._unreachable: set[Storage] = set()
        self._unusable: list[Entry] = []
        self._cautions: set[str] = set()

    @classmethod
    def open(cls, locations: Sequence[str], *, offline: bool, notify: Notify) -> "Caches":
        """With no location: those in $APEX_BUILD_CACHE, else the user's own cache."""
        return cls(open_storages(locations, offline=offline), notify)

    def find(self, spec: Spec, accept: Accept | None = None) -> Entry | None:
        """Return the entry that `fetch` would try first, without reading its wheel."""
        return next((entry for _, entry in self._serving(spec, accept)), None)

    def fetch(
        self, spec: Spec, out: Path, accept: Accept | None = None
    ) -> tuple[Entry, Path] | None:
        """Copy the best intact wheel that serves `spec` into the folder `out`.

        If this release of apex-build made none, another release's serves if `accept` says so.
        """
        for storage, entry in self._serving(spec, accept):
            if self._copy(storage, entry, out / entry.filename):
                storage.mark_used(entries.entry_path(entry))
                if exposure := storage.exposure(entries.wheel_path(entry)):
                    self._caution(f"A wheel is code, and {exposure}.")
                return entry, out / entry.filename
        return None

    def explain_miss(self, spec: Spec, *, thorough: bool = False) -> list[str]:
        """A line that names the nearest entry, then one for each difference."""
        entries = [e for s in self._storages for e in self._nearby(s, spec, thorough)]
        if not entries:
            return []
        nearest = min(entries, key=lambda e: (len(differences(e.record, spec)), -e.built_at))
        faults = differences(nearest.record, spec)
        if not faults and nearest not in self._unusable:
            return []
        heading = f"The nearest cached wheel is {nearest.filename} in {nearest.location}."
        return [heading, *(f"It {fault}." for fault in faults or ["is damaged or unreadable"])]

    def store(self, wheel: Path, record: Record, checks: Sequence[Check]) -> Entry | None:
        """None if no cache took it. One that was unreachable before the build is tried again."""
        for storage in self._storages:
            if not storage.read_only:
                with self._tolerating(storage, "store the wheel in"):
                    return entries.put(storage, wheel, record, checks)
        if all(storage.read_only for storage in self._storages):
            self._caution("The wheel is not cached: no cache in use can be written to.")
        return None

    @contextmanager
    def lease(self, spec: Spec) -> Iterator[None]:
        """Wait until this process is the one to build, or until another has built what serves."""
        lease = self._await_turn(spec)
        with lease.held() if lease else nullcontext():
            yield

    def save_ref(self, url: str, ref: str, revision: Revision) -> None:
        """Note what a ref means now. Nothing is written if that is known already."""
        newest = self._newest_ref(url, ref)
        for storage in self._writable():
            with suppress(OSError):  # no warning: reading a colleague's cache is ordinary
                known = [newest, refs.read(storage, url, ref)]
                if not all(seen and seen.revision == revision for seen in known):
                    refs.write(storage, url, ref, revision, newest.seen_at if newest else 0)
                return

    def load_ref(self, url: str, ref: str) -> Revision | None:
        """What a branch, tag or commit, which may be abbreviated, last meant."""
        newest = self._newest_ref(url, ref)
        return newest.revision if newest else None

    def _serving(self, spec: Spec, accept: Accept | None) -> Iterator[tuple[Storage, Entry]]:
        """Yield the best first. It is lazy, so a hit in the first cache leaves the others alone."""
        own = bucket_of(spec)
        for storage in self._storages:
            for entry in self._ranked(storage, [own], spec):
                if is_same_release(entry.record, spec):
                    yield storage, entry
        for storage in self._storages if accept else ():
            buckets = self._read(storage, entries.buckets) or []
            siblings = [bucket for bucket in buckets if differ_only_in_rules(bucket, own)]
            for entry in self._ranked(storage, siblings, spec):
                if accept and accept(entry.record):
                    yield storage, entry

    def _ranked(self, storage: Storage, buckets: Sequence[str], spec: Spec) -> list[Entry]:
        """List the entries that serve `spec`, whichever release made them, closest first."""
        found = (e for b in buckets for e in self._entries(storage, b) if e not in self._unusable)
        serving = (e for e in found if not differences(e.record, spec, any_release=True))
        return sorted(serving, key=lambda e: (distance(e.record, spec), -e.built_at))

    def _nearby(self, storage: Storage, spec: Spec, thorough: bool) -> list[Entry]:
        own = bucket_of(spec)
        buckets = [own]
        if thorough:
            with self._tolerating(storage, "read"):
                storage.require_present()
            buckets = self._read(storage, entries.buckets) or []
            buckets.sort(key=lambda bucket: bucket_distance(bucket, own))
        return [e for bucket in buckets[:_NEAREST_BUCKETS] for e in self._entries(storage, bucket)]

    def _entries(self, storage: Storage, bucket: str) -> list[Entry]:
        paths = self._read(storage, entries.entry_paths, bucket) or []
        found = [self._read(storage, entries.read_entry, path) for path in paths]
        for item in found:
            if isinstance(item, entries.Damage):
                self._caution(f"{item}. It is not used.")
        return [item for item in found if isinstance(item, Entry)]

    def _copy(self, storage: Storage, entry: Entry, destination: Path) -> bool:
        try:
            entries.copy_out(storage, entry, destination)
        except entries.UnusableError as error:
            self._unusable.append(entry)
            self._caution(f"{entry.filename} in {entry.location} is not used: {error}.")
            return False
        except OSError as error:
            raise _unwritable(destination.parent, error) from error
        return True

    def _await_turn(self, spec: Spec) -> "Lease | None":
        from apex_build.cache.lease import Lease

        for storage in self._writable():
            lease, pause = Lease(storage, spec, self._notify), _FIRST_PAUSE
            with self._tolerating(storage, "write to"):
                while not lease.try_acquire():
                    time.sleep(pause)
                    pause = min(pause * 1.5, _LONGEST_PAUSE)
                    if self.find(spec):
                        return None
                return lease
        return None

    def _newest_ref(self, url: str, ref: str) -> refs.SavedRef | None:
        saved = []
        for storage in self._storages:
            if seen := self._read(storage, refs.read, url, ref):
                if ref and (seen.revision.commit or "").startswith(ref.lower()):
                    return seen  # a commit never moves, so no server need be asked
                saved.append(seen)
        return max(saved, key=lambda seen: seen.seen_at, default=None)

    def _writable(self) -> list[Storage]:
        return [s for s in self._storages if not s.read_only and s not in self._unreachable]

    def _read(self, storage: Storage, reader: Callable[..., T], *args: str) -> T | None:
        if storage not in self._unreachable:
            with self._tolerating(storage, "read"):
                return reader(storage, *args)
        return None

    @contextmanager
    def _tolerating(self, storage: Storage, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, UnreachableError):
                self._unreachable.add(storage)
            self._caution(f"Cannot {action} the cache {storage.location}: {reason(error)}.")

    def _caution(self, text: str) -> None:
        if text not in self._cautions:
            self._cautions.add(text)
            self._notify(Caution(text))


def _unwritable(out: Path, error: OSError) -> ApexBuildError:
    cause = f"The cached wheel cannot be copied to {out}: {reason(error)}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return UnsupportedError("disk-full", cause, "Free some space, or give another --out.")
    return InputError("out-unwritable", cause, "Give an --out that you can write to.")
