"""Atomic file writes, and plain questions about files."""

import hashlib
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PARTIAL_NAME = r"\.[0-9a-f]{32}\.partial"  # what a killed `atomic_write` leaves


@contextmanager
def atomic_write(
    path: Path, *, parents: bool = True, commit: Callable[[Path, Path], object] = Path.replace
) -> Iterator[Path]:
    """Yield a temporary path. If the block succeeds, fsync that file and `commit` it to `path`."""
    if parents:
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        commit(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def is_real_file(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def is_real_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def text_of(file: Path) -> str:
    """Return a file's text, or "" if there is no such file."""
    return file.read_text("utf-8", "replace") if file.is_file() else ""


def delete(path: Path) -> None:
    """Delete a file or folder. On Windows that includes read-only files, such as git's packs."""

    def retry(remove: Callable[..., object], name: str, failure: tuple[Any, Any, Any]) -> None:
        if sys.platform != "win32" or remove not in (os.unlink, os.rmdir):
            raise failure[1]
        os.chmod(name, stat.S_IWRITE)
        remove(name)

    if is_real_folder(path):
        shutil.rmtree(path, onerror=retry)
        return
    try:
        path.unlink()
    except PermissionError:
        retry(os.unlink, str(path), sys.exc_info())


def size_of(folder: Path) -> int:
    """Add up the sizes of the files below a folder, without following links."""
    files = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return sum(file.lstat().st_size for file in files)


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
