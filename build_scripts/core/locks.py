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
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from apex_build.core import heartbeat
from apex_build.core.events import Note, notify
from apex_build.core.pids import has_exited, pid_space, start_time

_CLOCKS_AGREE_WITHIN = 3600
_POLL_SECONDS = 0.05
_FREE = "free"
_HELD = re.compile(r"(?P<space>\w+)-(?P<pid>\d+)-(?P<started>\d*)-\w+-(?P<renewed>\d+)")


@contextmanager
def hold(lock: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold `lock`. Without `wait`, raise TimeoutError if another process or thread holds it."""
    holder = f"{_space()}-{os.getpid()}-{start_time(os.getpid())}-{uuid.uuid4().hex}"

    def rename_token(name: str) -> None:
        for token in list(lock.glob(f"{holder}-*")):
            token.rename(lock / name)

    with heartbeat.beating(
        lambda: rename_token(f"{holder}-{time.time_ns()}"), lambda: rename_token(_FREE)
    ):
        _acquire(lock, holder, wait)
        yield


def _acquire(lock: Path, holder: str, wait: bool) -> None:
    watch, announced = heartbeat.Silence(), False
    while True:
        token = _token(lock)
        silence = watch.seconds(token)
        if not token:
            try:
                _create(lock)
            except OSError:
                # Another process may just have made it, or be renaming the token.
                if not lock.is_dir() or silence > heartbeat.EXPIRES_AFTER:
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
        if started := start_time(int(held["pid"])):
            return started != held["started"]  # the pid was used again
    age = time.time() - int(held["renewed"]) / 1e9
    return silence > heartbeat.EXPIRES_AFTER or age > _CLOCKS_AGREE_WITHIN


def _space() -> str:
    return hashlib.sha256(os.fsencode(str(pid_space()))).hexdigest()[:12]
