"""The caches of one request: read in order, written to the first that accepts the write."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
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
from apex_build.cache.storages.base import Storage, reason
from apex_build.cache.storages.locations import open_storages, with_own
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Caution, Note, ignore, listening, notify
from apex_build.core.record import Check, Record
from apex_build.core.spec import Revision, Spec
from apex_build.core.stalls import StalledError, UnreachableError

if TYPE_CHECKING:
    from apex_build.cache.lease import Lease
    from apex_build.cache.objects import Objects

_NEAREST_BUCKETS = 16
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0

T = TypeVar("T")


class Caches:
    """Looks up and stores wheels and refs. A failing cache warns once and never fails a build."""

    def __init__(self, storages: Sequence[Storage]) -> None:
        self._storages = storages
        self._unreachable: set[Storage] = set()
        self._unusable: list[Entry] = []
        self._warned: set[str] = set()

    @classmethod
    def open(cls, locations: Sequence[str], *, offline: bool) -> "Caches":
        """Open these locations, by default those of $APEX_BUILD_CACHE, and then the user's own."""
        return cls(with_own(open_storages(locations, offline=offline)))

    def find(self, spec: Spec, *, any_release: bool = False) -> Entry | None:
        """Return the entry that `fetch` would try first, without reading its wheel."""
        return next((entry for _, entry in self._matches(spec, any_release)), None)

    def fetch(
        self, spec: Spec, out: Path, *, any_release: bool = False
    ) -> tuple[Entry, Path] | None:
        """Copy the best intact wheel that serves `spec` into the folder `out`.

        Wheels from other releases of apex-build come last, and only with `any_release`.
        """
        for storage, entry in self._matches(spec, any_release):
            if storage in self._unreachable:  # it stalled on the last wheel
                continue
            if self._copy(storage, entry, out / entry.filename):
                storage.mark_used(entries.entry_path(entry))
                if risk := storage.tampering_risk(entries.wheel_path(entry)):
                    self._warn_once(f"A wheel is code, and {risk}.")
                if storage.is_own and is_same_release(entry.record, spec):
                    self._share(entry, out / entry.filename)
                return entry, out / entry.filename
        return None

    def lacking(self, entry: Entry) -> str | None:
        """Name the first cache that `fetch` would pass this entry on to, if there is one."""
        is_own = any(each.is_own and each.location == entry.location for each in self._storages)
        return next((each.location for each in self._before_own() if is_own), None)

    def explain_miss(self, spec: Spec, *, must_exist: bool = False) -> list[str]:
        """Name the nearest entry and list its differences. `must_exist` warns of absent caches."""
        for storage in self._storages if must_exist else ():
            with self._warn_on_failure(storage, "read"):
                storage.require_present()
        nearby = [e for s in self._storages for e in self._entries(s, bucket_of(spec))]
        nearby = nearby or [e for s in self._storages for e in self._in_other_buckets(s, spec)]
        if not (nearby := [entry for entry in nearby if entry.record.package == spec.package]):
            places = " or ".join(storage.location for storage in self._storages)
            return [f"No wheel of this package was found in {places}."]
        nearest = min(nearby, key=lambda e: (len(differences(e.record, spec)), -e.built_at))
        otherwise = "is damaged or unreadable" if nearest in self._unusable else "has just arrived"
        heading = f"The nearest cached wheel is {nearest.filename} in {nearest.location}."
        return [heading, *(f"It {it}." for it in differences(nearest.record, spec) or [otherwise])]

    def store(self, wheel: Path, record: Record, checks: Sequence[Check]) -> Entry | None:
        """Store a wheel in the first cache that takes it, retrying any that was unreachable."""
        for storage in (each for each in self._storages if not each.read_only):
            with self._warn_on_failure(storage, "store the wheel in"):
                entry = entries.put(storage, wheel, record, checks)
                if storage is not self._storages[0]:
                    notify(Note(f"Cached in {storage.location}: no earlier cache could take it."))
                return entry
        if all(storage.read_only for storage in self._storages):
            self._warn_once("The wheel is not cached: no cache in use can be written to.")
        return None

    @contextmanager
    def lease(self, spec: Spec) -> Iterator[None]:
        """Wait until this process holds the build lease, or another has stored a wheel."""
        from apex_build.cache.lease import Lease

        with ExitStack() as held:
            if lease := self._acquire_lease(spec):
                held.enter_context(lease.held())
            # `cache prune` tells from the user's own cache that a build is using the home.
            for own in (Lease(storage, spec) for storage in self._storages if storage.is_own):
                with suppress(OSError), listening(ignore):
                    if own.try_acquire():
                        held.enter_context(own.held())
            yield

    def objects(self) -> "Objects":
        """Open the store of compiled objects. The user's own cache needs no copy of them."""
        from apex_build.cache.objects import Objects

        shared = [storage for storage in self._storages if not storage.is_own]
        return Objects(
            lambda: [storage for storage in shared if storage not in self._unreachable],
            self._warn_on_failure,
            self._warn_once,
        )

    def save_ref(self, url: str, ref: str, revision: Revision) -> None:
        """Record the commit that a ref points to, unless that is already recorded."""
        newest = self._newest_ref(url, ref)
        for storage in self._writable():
            with suppress(OSError):  # no warning: read-only access to a cache is normal
                known = [newest, refs.read(storage, url, ref)]
                if not all(seen and seen.revision == revision for seen in known):
                    refs.write(storage, url, ref, revision, newest.seen_at if newest else 0)
                return

    def load_ref(self, url: str, ref: str) -> Revision | None:
        """Return the revision last recorded for a branch, tag or (abbreviated) commit."""
        newest = self._newest_ref(url, ref)
        return newest.revision if newest else None

    def load_commit(self, url: str, ref: str) -> Revision | None:
        """Return the recorded commit that `ref` spells, unless it is recorded as a branch."""
        newest = self._newest_ref(url, ref)
        return newest.revision if newest and newest.is_commit(ref) else None

    def _matches(self, spec: Spec, any_release: bool) -> Iterator[tuple[Storage, Entry]]:
        """Yield matching entries, best first. A hit in one cache leaves later ones unread."""
        own = bucket_of(spec)
        for storage in self._storages:
            for entry in self._ranked(storage, [own], spec):
                if is_same_release(entry.record, spec):
                    yield storage, entry
        for storage in self._storages if any_release else ():
            buckets = self._read(storage, entries.buckets) or []
            siblings = [bucket for bucket in buckets if differ_only_in_rules(bucket, own)]
            yield from ((storage, entry) for entry in self._ranked(storage, siblings, spec))

    def _ranked(self, storage: Storage, buckets: Sequence[str], spec: Spec) -> list[Entry]:
        """List the entries that serve `spec`, whichever release made them, closest first."""
        found = (e for b in buckets for e in self._entries(storage, b) if e not in self._unusable)
        serving = (e for e in found if not differences(e.record, spec, any_release=True))
        return sorted(serving, key=lambda e: (distance(e.record, spec), -e.built_at))

    def _in_other_buckets(self, storage: Storage, spec: Spec) -> list[Entry]:
        own, buckets = bucket_of(spec), self._read(storage, entries.buckets) or []
        buckets.sort(key=lambda bucket: bucket_distance(bucket, own))
        return [e for bucket in buckets[:_NEAREST_BUCKETS] for e in self._entries(storage, bucket)]

    def _entries(self, storage: Storage, bucket: str) -> list[Entry]:
        paths = self._read(storage, entries.entry_paths, bucket) or []
        found = [self._read(storage, entries.read_entry, path) for path in paths]
        for item in found:
            if isinstance(item, entries.Damage):
                self._warn_once(f"{item}. It is not used.")
        return [item for item in found if isinstance(item, Entry)]

    def _copy(self, storage: Storage, entry: Entry, destination: Path) -> bool:
        try:
            entries.copy_out(storage, entry, destination)
        except entries.UnusableError as error:
            self._unusable.append(entry)
            if isinstance(error.__cause__, StalledError):
                self._unreachable.add(storage)
            self._warn_once(f"{entry.filename} in {entry.location} is not used: {error}.")
            return False
        except OSError as error:
            raise _unwritable(destination.parent, error) from error
        return True

    def _share(self, entry: Entry, wheel: Path) -> None:
        """Store a wheel of the user's own cache in the first earlier one that takes it."""
        for storage in (each for each in self._before_own() if each not in self._unreachable):
            # Credentials that may only read are normal, and must not make every hit warn.
            with self._warn_on_failure(storage, "store the wheel in"), suppress(PermissionError):
                entries.put(storage, wheel, entry.record, entry.checks)
                notify(Note(f"Also stored in {storage.location}, which lacked it."))
                return

    def _acquire_lease(self, spec: Spec) -> "Lease | None":
        from apex_build.cache.lease import Lease

        for storage in self._writable():
            lease, pause = Lease(storage, spec), _FIRST_PAUSE
            with self._warn_on_failure(storage, "write to"):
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
                if seen.is_commit(ref):
                    return seen  # a commit never moves, so no server need be asked
                saved.append(seen)
        return max(saved, key=lambda seen: seen.seen_at, default=None)

    def _before_own(self) -> list[Storage]:
        """List the caches that come before the user's own, but for the read-only ones."""
        earlier = takewhile(lambda storage: not storage.is_own, self._storages)
        return [storage for storage in earlier if not storage.read_only]

    def _writable(self) -> list[Storage]:
        return [s for s in self._storages if not s.read_only and s not in self._unreachable]

    def _read(self, storage: Storage, reader: Callable[..., T], *args: str) -> T | None:
        if storage not in self._unreachable:
            with self._warn_on_failure(storage, "read"):
                return reader(storage, *args)
        return None

    @contextmanager
    def _warn_on_failure(self, storage: Storage, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, UnreachableError):
                self._unreachable.add(storage)
            self._warn_once(f"Cannot {action} the cache {storage.location}: {reason(error)}.")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            notify(Caution(text))


def _unwritable(out: Path, error: OSError) -> ApexBuildError:
    cause = f"The cached wheel cannot be copied to {out}: {reason(error)}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return UnsupportedError("disk-full", cause, "Free some space, or give another --out.")
    return InputError("out-unwritable", cause, "Give an --out that you can write to.")
