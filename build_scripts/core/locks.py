"""A lock between processes and machines that needs only an atomic rename.

flock fails on many NFS, Lustre and Cray mounts, and on others it covers just one node. filelock's
soft locks need RENAME_EXCHANGE to replace a killed holder, and NFS lacks that too.

A lock is a folder with one empty file, the token, which is named `free` or after its holder.
Taking, renewing, releasing and taking over all rename the token from the name last seen, so of two
processes that try, one fails. None of that needs free space, so a full disk can be pruned.
"""

import hashlib
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from apex_build.core.events import Note, notify
from apex_build.core.pids import has_exited, pid_space

# Seconds without a renewal. Longer than the minute for which an NFS client may cache a folder.
EXPIRES_AFTER = 90.0
_RENEWALS_PER_EXPIRY = 9
_CLOCKS_AGREE_WITHIN = 3600
_POLL_SECONDS = 0.05
_FREE = "free"
_HELD = re.compile(r"(?P<space>\w+)-(?P<pid>\d+)-(?P<started>\d*)-\w+-(?P<renewed>\d+)")


@contextmanager
def hold(lock: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold `lock`. Without `wait`, raise TimeoutError if another process or thread holds it."""
    holder = f"{_space()}-{os.getpid()}-{_start_time(os.getpid())}-{uuid.uuid4().hex}"
    done = threading.Event()

    def renew() -> None:
        while not done.wait(EXPIRES_AFTER / _RENEWALS_PER_EXPIRY):
            with suppress(OSError):
                for token in list(lock.glob(f"{holder}-*")):
                    token.rename(lock / f"{holder}-{time.time_ns()}")

    renewals = threading.Thread(target=renew, daemon=True)
    renewals.start()
    try:
        _acquire(lock, holder, wait)
        yield
    finally:
        done.set()
        renewals.join()
        with suppress(OSError):
            for token in list(lock.glob(f"{holder}-*")):
                token.rename(lock / _FREE)


def _acquire(lock: Path, holder: str, wait: bool) -> None:
    last_seen, last_change, announced = "", time.monotonic(), False
    while True:
        if (token := _token(lock)) != last_seen:
            last_seen, last_change = token, time.monotonic()
        silence = time.monotonic() - last_change
        if not token:
            try:
                _create(lock)
            except OSError:
                # Another process may just have made it, or be renaming the token.
                if not lock.is_dir() or silence > EXPIRES_AFTER:
                    raise
                time.sleep(_POLL_SECONDS)
        elif token == _FREE or _is_abandoned(token, silence):
            with suppress(FileNotFoundError):
                (lock / token).rename(lock / f"{holder}-{time.time_ns()}")
            if _token(lock).startswith(holder):  # NFS may report a failure for a resent rename
                return
        elif wait:
            if not announced:
                announced = True
                notify(Note(f"Waiting for another apex-build, which holds {lock}."))
            time.sleep(_POLL_SECONDS)
        else:
            raise TimeoutError(f"{lock} is held by another process")


def _token(lock: Path) -> str:
    """Return the token's name, or "" if none is seen."""
    with suppress(FileNotFoundError):
        return next((n for n in os.listdir(lock) if n == _FREE or _HELD.fullmatch(n)), "")
    return ""


def _create(lock: Path) -> None:
    """Make the folder and its token in one step, which fails if there is a token already."""
    partial = lock.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.mkdir(parents=True)
        (partial / _FREE).touch()
        with suppress(OSError):  # a purge of old files took the token
            lock.rmdir()
        partial.rename(lock)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_abandoned(token: str, silence: float) -> bool:
    """Tell whether a holder is gone. One that we can see keeps its lock, even while suspended."""
    held = _HELD.fullmatch(token)
    assert held
    if pid_space() and held["space"] == _space():
        if has_exited(int(held["pid"])):
            return True
        if started := _start_time(int(held["pid"])):
            return started != held["started"]  # the pid was used again
    age = time.time() - int(held["renewed"]) / 1e9
    return silence > EXPIRES_AFTER or age > _CLOCKS_AGREE_WITHIN


def _space() -> str:
    return hashlib.sha256(os.fsencode(str(pid_space()))).hexdigest()[:12]


def _start_time(pid: int) -> str:
    """Return when a process started, in Linux's clock ticks, or "" if that is not known."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[19].decode()
    except (OSError, IndexError):
        return ""
