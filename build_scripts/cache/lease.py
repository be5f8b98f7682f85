"""A build lease: one process builds a wheel while the others wait. Correctness never needs it.

A lease is the file `<key>.<generation>.lease`; the highest generation is the current one. A process
takes it by creating the next generation exclusively, so only one waiter replaces a dead builder.
The owner rewrites the file as a heartbeat.

The file is in the wheel's bucket because writing to a folder refreshes an NFS client's view of it:
whoever takes the lease also sees the wheel that the previous owner stored.
"""

import getpass
import hashlib
import json
import os
import platform
import re
import uuid
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass

from apex_build.cache.match import bucket_of
from apex_build.cache.storages.base import ROOT, Storage
from apex_build.core import heartbeat
from apex_build.core.events import Note, notify
from apex_build.core.pids import has_exited, pid_space
from apex_build.core.record import load
from apex_build.core.spec import Spec


@dataclass(frozen=True)
class LeaseOwner:
    user: str
    host: str
    pid: int
    pid_space: str | None  # equal for processes that can see each other's pids
    expires_after: float  # seconds without a heartbeat
    beat: str  # differs with each heartbeat

    @classmethod
    def read(cls, storage: Storage, lease: str) -> "LeaseOwner | None":
        """Read a lease. Return None if it is being written, was just released, or is damaged."""
        try:
            data = json.loads(storage.read(lease))
            return load(cls, data, pid=int(data["pid"]), expires_after=float(data["expires_after"]))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def __str__(self) -> str:
        return f"{self.user} on {self.host} (process {self.pid})"

    def is_known_dead(self) -> bool:
        """Tell whether the owner ran on this machine and has exited."""
        return bool(self.pid_space) and self.pid_space == pid_space() and has_exited(self.pid)


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        return "someone"


class Lease:
    def __init__(self, storage: Storage, spec: Spec) -> None:
        self._storage = storage
        self._folder = f"{ROOT}/{bucket_of(spec)}"
        self._key = _key(spec)
        self._generation = 0
        self._silence = heartbeat.Silence()
        self._announced = ""

    def try_acquire(self) -> bool:
        current = max(self._generations(), default=0)
        if current and not self._is_abandoned(current):
            return False
        try:
            self._storage.create(self._path(current + 1), _content())
        except FileExistsError:
            return False
        self._generation = current + 1
        if current:
            notify(Note("The process that was building this wheel is gone: taking over."))
        return True

    def held(self) -> AbstractContextManager[None]:
        """Send heartbeats for an acquired lease, and release it at the end."""
        path = self._path(self._generation)
        return heartbeat.beating(lambda: self._storage.write(path, _content()), self._release)

    def _release(self) -> None:
        for generation in range(1, self._generation + 1):
            self._storage.delete(self._path(generation))

    def _is_abandoned(self, generation: int) -> bool:
        owner = LeaseOwner.read(self._storage, self._path(generation))
        silence, expiry = self._silence.seconds((generation, owner)), heartbeat.EXPIRES_AFTER
        if owner is None:
            if silence > expiry / heartbeat.BEATS_PER_EXPIRY:  # so it is not just being written
                self._announce(f"Waiting up to {expiry:.0f} s for a lease to expire.")
            return silence > expiry
        if owner.is_known_dead() or silence > owner.expires_after:
            return True
        self._announce(f"Waiting for {owner}, who is building this wheel.")
        return False

    def _announce(self, text: str) -> None:
        if text != self._announced:
            self._announced = text
            notify(Note(text))

    def _generations(self) -> list[int]:
        pattern = re.compile(rf"{self._key}\.([0-9]{{1,4}})\.lease")
        matches = map(pattern.fullmatch, self._storage.names(self._folder))
        return [int(match[1]) for match in matches if match]

    def _path(self, generation: int) -> str:
        return f"{self._folder}/{self._key}.{generation}.lease"


def _content() -> bytes:
    process = current_user(), platform.node(), os.getpid(), pid_space()
    owner = LeaseOwner(*process, heartbeat.EXPIRES_AFTER, uuid.uuid4().hex)
    return json.dumps(asdict(owner)).encode()


def _key(spec: Spec) -> str:
    """Hash what the bucket's name omits, so that builds for other GPUs or extensions never wait."""
    archs = None if spec.archs is None else [str(arch) for arch in spec.archs]
    variant = [archs, spec.extensions, spec.engine, spec.nvcc, spec.cxx]
    return hashlib.sha256(json.dumps(variant).encode()).hexdigest()[:16]
