"""Cache entries: their JSON form, their paths, and storing and fetching their wheels."""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

from apex_build.cache.checked_json import dumps, loads
from apex_build.cache.match import bucket_of
from apex_build.cache.storages.base import BUCKET_NAME, ROOT, Storage, reason
from apex_build.core.files import atomic_write, file_sha256
from apex_build.core.record import Check, NewerFormatError, Record, load

ENTRY_NAME = re.compile(r"\w[\w.+!]*(-[\w.+!]+)+\.json", re.ASCII)
_WHEEL_NAME = re.compile(r"\w[\w.+!]*(-[\w.+!]+){4,5}\.whl", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_YEAR_3000 = 32_503_680_000


@dataclass(frozen=True)
class Entry:
    record: Record
    checks: tuple[Check, ...]  # as they were at build time
    filename: str
    sha256: str
    size: int
    built_at: float  # seconds since the epoch
    location: str  # the cache that holds it, without credentials

    def __post_init__(self) -> None:
        # The name becomes part of paths: in the cache, in --out and in an index.
        if not _WHEEL_NAME.fullmatch(self.filename):
            raise ValueError(f"{self.filename!r} is not the name of a wheel")
        if not (_SHA256.fullmatch(self.sha256) and self.size > 0 < self.built_at < _YEAR_3000):
            raise ValueError("its hash, size or date is impossible")
        for version in filter(None, asdict(self.record.needs).values()):
            Version(version)

    @property
    def version(self) -> str:
        return self.filename.split("-")[1]

    @property
    def bucket(self) -> str:
        return bucket_of(self.record)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "record": self.record.to_json()}

    def to_bytes(self) -> bytes:
        fields = self.to_json()
        del fields["location"]
        return dumps(fields)

    @classmethod
    def from_bytes(cls, content: bytes, location: str) -> "Entry":
        """Parse an entry, or raise ValueError."""
        data = loads(content)
        try:
            record = Record.from_json(data["record"])
            checks = tuple(load(Check, check) for check in data["checks"])
            return load(cls, data, record=record, checks=checks, location=location)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not an entry: {error!r}") from error


class UnusableError(Exception):
    """A cached wheel cannot be read, or does not match its entry."""


class DamagedError(UnusableError):
    """The stored wheel itself is bad, so a retry would not help."""


@dataclass(frozen=True)
class Damage:
    """An entry that cannot be used."""

    location: str
    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.location}/{self.path} is damaged: {self.reason}"


def wheel_path(entry: Entry) -> str:
    return f"{ROOT}/{entry.bucket}/{entry.filename}"


def entry_path(entry: Entry) -> str:
    return wheel_path(entry).removesuffix(".whl") + ".json"


def buckets(storage: Storage) -> list[str]:
    return sorted(filter(BUCKET_NAME.fullmatch, storage.names(ROOT)))


def entry_paths(storage: Storage, bucket: str) -> list[str]:
    names = filter(ENTRY_NAME.fullmatch, storage.names(f"{ROOT}/{bucket}"))
    return [f"{ROOT}/{bucket}/{name}" for name in sorted(names)]


def read_entry(storage: Storage, path: str) -> Entry | Damage | None:
    """Read an entry. Return None if it was just pruned, or is in a newer format."""
    try:
        entry = Entry.from_bytes(storage.read(path), storage.location)
    except (FileNotFoundError, NewerFormatError):
        return None
    except ValueError as error:
        return Damage(storage.location, path, str(error))
    if entry_path(entry) != path:
        return Damage(storage.location, path, "it describes a wheel that belongs elsewhere")
    return entry


def put(storage: Storage, wheel: Path, record: Record, checks: Sequence[Check]) -> Entry:
    """Store a wheel, then its entry, so that a killed writer leaves no entry."""
    sha256, size = file_sha256(wheel), wheel.stat().st_size
    built_at = _next_build_time(storage, bucket_of(record))
    entry = Entry(record, tuple(checks), wheel.name, sha256, size, built_at, storage.location)
    _refuse_newer_format(storage, entry_path(entry))
    storage.write(wheel_path(entry), wheel)
    storage.write(entry_path(entry), entry.to_bytes())
    storage.write_listing(f"{ROOT}/{entry.bucket}")
    storage.write_listing(ROOT)
    return entry


def _next_build_time(storage: Storage, bucket: str) -> float:
    """Return a time after every entry's, so that a rebuild wins even if our clock is behind."""
    moment = time.time()
    for path in entry_paths(storage, bucket):
        with suppress(OSError):
            if isinstance(other := read_entry(storage, path), Entry):
                moment = max(moment, other.built_at + 0.001)
    return moment


def _refuse_newer_format(storage: Storage, path: str) -> None:
    try:
        Entry.from_bytes(storage.read(path), storage.location)
    except NewerFormatError:
        raise FileExistsError("a later apex-build has stored this wheel there") from None
    except (OSError, ValueError):
        return


def _checked_chunks(storage: Storage, entry: Entry) -> Iterator[bytes]:
    """Yield the wheel's bytes, then raise UnusableError unless its size and hash are right."""
    digest, size = hashlib.sha256(), 0
    try:
        with closing(storage.chunks(wheel_path(entry))) as chunks:
            for chunk in chunks:
                size += len(chunk)
                if size > entry.size:
                    raise DamagedError(f"the wheel is longer than {entry.size} bytes")
                digest.update(chunk)
                yield chunk
    except FileNotFoundError:
        raise DamagedError("the wheel is missing") from None
    except OSError as error:
        raise UnusableError(f"the wheel cannot be read: {reason(error)}") from error
    if size < entry.size:
        raise DamagedError(f"the wheel has {size} of its {entry.size} bytes")
    if digest.hexdigest() != entry.sha256:
        raise DamagedError("the wheel's SHA-256 is not the recorded one")


def check(storage: Storage, entry: Entry) -> None:
    for _ in _checked_chunks(storage, entry):
        pass


def copy_out(storage: Storage, entry: Entry, destination: Path) -> None:
    """Copy a wheel out. Raise UnusableError if the cache fails, OSError if `destination` does."""

    def commit(partial: Path, path: Path) -> None:
        # Link, to keep an equal wheel: on NFS, replacing it breaks ranks that are installing it.
        try:
            os.link(partial, path)
        except OSError:
            if not is_copy(path, entry):
                partial.replace(path)

    if is_copy(destination, entry):
        check(storage, entry)
    else:
        with atomic_write(destination, commit=commit) as partial, partial.open("wb") as file:
            file.writelines(_checked_chunks(storage, entry))


def is_copy(path: Path, entry: Entry) -> bool:
    try:
        return path.stat().st_size == entry.size and file_sha256(path) == entry.sha256
    except OSError:
        return False
