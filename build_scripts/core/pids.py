"""Tells whether the process that left a lock, a lease or a scratch folder has ended. Linux only."""

import os
import platform
import sys
from contextlib import suppress
from pathlib import Path


def pid_space() -> str | None:
    """Identify this boot and pid namespace. Containers can share a host name but not pids."""
    if sys.platform == "linux":
        with suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return f"{platform.node()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return None


def has_exited(pid: int) -> bool:
    """Tell whether a process of this `pid_space` is gone, or a zombie."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return _status(pid, 0) == "Z"


def start_time(pid: int) -> str:
    """Return when a process started, in Linux's clock ticks, or "" if that is not known."""
    return _status(pid, 19)


def _status(pid: int, field: int) -> str:
    """Return a field of /proc/PID/stat, counted from the one after the program's name."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[field].decode()
    except (OSError, IndexError):
        return ""
