"""What compilers have made, in apex-build's own folder and in the caches that machines share.

A key names a folder. In it, each object stands beside a manifest, which has its size and hash, and
the conditions under which it is valid. Their meaning is the compile engine's business.
"""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from apex_build.cache.checked_json import dumps, loads
from apex_build.cache.storages.base import LISTING, OBJECTS, Storage
from apex_build.cache.storages.folder import Folder
from apex_build.core import home
from apex_build.core.files import PARTIAL_NAME
from apex_build.core.record import NewerFormatError

OBJECT_PATH = re.compile(
    rf"{OBJECTS}/[0-9a-f]{{64}}/([0-9a-f]{{16}}\.(o|json)|{LISTING}|{PARTIAL_NAME})"
)
_MANIFEST_NAME = re.compile(r"[0-9a-f]{16}\.json")

Conditions = dict[str, Any]


@dataclass(frozen=True)
class Objects:
    shared: Callable[[], Sequence[Storage]]  # the caches that still answer
    guard: Callable[[Storage, str], AbstractContextManager[None]]  # turns a failure into a warning
    warn: Callable[[str], None]

    def find(
        self, key: str, holds: Callable[[Conditions], bool]
    ) -> tuple[Conditions, bytes] | None:
        """Return an intact object whose conditions hold, from the nearest place that has one."""
        with suppress(OSError):
            if found := self._find(_Home(home.root()), key, holds):
                return found
        for storage in self.shared():
            with self.guard(storage, "read"):
                if found := self._find(storage, key, holds):
                    return found
        return None

    def notes(self, subject: str) -> list[Conditions]:
        """Return the small facts that were noted about a subject, the oldest first."""
        key, found = _key_of(subject), list[Conditions]()
        with suppress(OSError):
            found += (each["conditions"] for _, each in self._manifests(_Home(home.root()), key))
        for storage in self.shared():
            with self.guard(storage, "read"):
                found += (each["conditions"] for _, each in self._manifests(storage, key))
        return sorted(found, key=lambda note: note["at"])

    def add_note(self, subject: str, note: Conditions) -> None:
        self.keep(_key_of(subject), {**note, "at": time.time()}, b"a note")

    def _find(
        self, storage: Storage, key: str, holds: Callable[[Conditions], bool]
    ) -> tuple[Conditions, bytes] | None:
        for stem, manifest in self._manifests(storage, key):
            if holds(manifest["conditions"]):
                with suppress(FileNotFoundError):  # it is being pruned
                    content = storage.read_up_to(f"{stem}.o", manifest["size"])
                    if hashlib.sha256(content).hexdigest() != manifest["sha256"]:
                        self._discard(storage, stem)
                        continue
                    storage.mark_used(stem.rpartition("/")[0])
                    storage.mark_used(f"{stem}.json")
                    if not isinstance(storage, _Home) and (risk := storage.tampering_risk(OBJECTS)):
                        self.warn(f"Compiled objects are code, and {risk}.")
                    return manifest["conditions"], content
        return None

    def _manifests(self, storage: Storage, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
        folder = _folder(storage, key)
        for name in sorted(filter(_MANIFEST_NAME.fullmatch, storage.names(folder))):
            stem = f"{folder}/{name.removesuffix('.json')}"
            try:
                manifest = loads(storage.read(f"{stem}.json"))
            except (FileNotFoundError, NewerFormatError):
                continue
            except ValueError:
                self._discard(storage, stem)
                continue
            if manifest.keys() >= {"conditions", "size", "sha256"}:
                yield stem, manifest

    def _discard(self, storage: Storage, stem: str) -> None:
        """Remove a damaged object's manifest, so that the next `keep` replaces it."""
        if not isinstance(storage, _Home):
            self.warn(f"A compiled object in {storage.location} is damaged. It is not used.")
        with suppress(OSError):
            storage.delete(f"{stem}.json")

    def keep(self, key: str, conditions: Conditions, content: bytes) -> None:
        """Store an object here, and in the first cache that takes it, unless they have it."""
        with suppress(OSError):  # a full or read-only home costs time later, and nothing now
            _put(_Home(home.root()), key, conditions, content)
        for storage in (each for each in self.shared() if not each.read_only):
            with self.guard(storage, "write to"):
                _put(storage, key, conditions, content)
                break


def _key_of(subject: str) -> str:
    return hashlib.sha256(subject.encode()).hexdigest()


def _put(storage: Storage, key: str, conditions: Conditions, content: bytes) -> None:
    folder, name = _folder(storage, key), hashlib.sha256(dumps(conditions)).hexdigest()[:16]
    present = set(storage.names(folder))
    if is_new := not {f"{name}.o", f"{name}.json"} <= present:
        facts = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        storage.write(f"{folder}/{name}.o", content)
        storage.write(f"{folder}/{name}.json", dumps({"conditions": conditions, **facts}))
    if not isinstance(storage, _Home) and (is_new or LISTING not in present):
        storage.write_listing(folder)


def damage(storage: Storage, manifest: str) -> str | None:
    """Hash the object of a manifest. Return what is wrong with it, if anything."""
    try:
        facts = loads(storage.read(manifest))
        content = storage.read_up_to(f"{manifest.removesuffix('.json')}.o", facts["size"])
        is_intact = hashlib.sha256(content).hexdigest() == facts["sha256"]
    except (FileNotFoundError, NewerFormatError):  # such an object is only a miss
        return None
    except (ValueError, KeyError) as error:
        return str(error)
    return None if is_intact else "the object's SHA-256 is not the recorded one"


class _Home(Folder):
    """apex-build's own folder."""


def _folder(storage: Storage, key: str) -> str:
    return f"{'objects' if isinstance(storage, _Home) else OBJECTS}/{key}"
