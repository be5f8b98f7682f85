"""Who holds a lease, and whether that process is known to have died."""

import getpass
import json
import os
import platform
import sys
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from apex_build.cache.storages.base import Storage
from apex_build.core.record import load


@dataclass(frozen=True)
class Holder:
    user: str
    host: str
    pid: int
    pid_space: str | None  # equal for processes whose pids mean the same
    expires_after: float  # seconds without a heartbeat
    beat: str  # differs with each heartbeat

    @classmethod
    def this_process(cls, expires_after: float) -> "Holder":
        beat = uuid.uuid4().hex
        return cls(current_user(), platform.node(), os.getpid(), _pid_space(), expires_after, beat)

    @classmethod
    def read(cls, storage: Storage, lease: str) -> "Holder | None":
        """None for a lease that is being written, was released just now, or is damaged."""
        try:
            data = json.loads(storage.read(lease))
            return load(cls, data, pid=int(data["pid"]), expires_after=float(data["expires_after"]))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def __str__(self) -> str:
        return f"{self.user} on {self.host} (process {self.pid})"

    def is_known_dead(self) -> bool:
        """Only a process on this machine can be looked at. The others have to expire."""
        if not self.pid_space or self.pid_space != _pid_space():
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
        return _is_zombie(self.pid)


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        return "someone"


def _pid_space() -> str | None:
    """A host name is not enough: containers share their host's, and have pids of their own."""
    if sys.platform == "linux":
        with suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return f"{platform.node()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return None


def _is_zombie(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    except OSError:
        return False
