"""Atomic file writes: a reader never sees a partly written file."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
