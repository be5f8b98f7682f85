"""apex-build's own folder: its areas, and how their items are created, locked and removed."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from apex_build.core.errors import UnsupportedError

Area = Literal["mirrors", "sources", "overlays", "toolchains", "environments", "objects", "logs"]
AREAS: tuple[Area, ...] = get_args(Area)

_COMPLETE = ".apex-build-complete"
# These are not filled in place, and locking them would leave thousands of lock files.
_UNLOCKED: tuple[Area, ...] = ("objects", "logs")


def root() -> Path:
    if moved := os.environ.get("APEX_BUILD_HOME"):
        return Path(os.path.expanduser(moved)).absolute()
    from platformdirs import user_cache_path

    return user_cache_path("apex-build", appauthor=False)


def area(name: Area) -> Path:
    """Return an area's folder. Any item in it may be deleted: it is made again when needed."""
    return root() / name


def default_cache() -> Path:
    return root() / "wheels"


def is_filled(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def fill_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Call `fill` to write `folder`, unless some process has already done so.

    It is filled in place, because environments and compilers record their own path. A marker is
    written last, so a folder that a killed process left half-filled is started again.
    """
    if not is_filled(folder):
        with locked(folder):
            if not is_filled(folder):
                _fill(folder, fill)
    mark_used(folder)
    return folder


def _fill(folder: Path, fill: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        fill(folder)
        (folder / _COMPLETE).touch()
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


@contextmanager
def locked(item: Path, timeout: float = -1) -> Iterator[None]:
    """Hold the lock of one item. With a timeout, raise TimeoutError if it stays taken."""
    from filelock import FileLock

    locks = item.parent / ".locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / item.name, timeout=timeout):
        yield


def mark_used(item: Path) -> None:
    """Touch an item for `cache prune`, which cannot rely on access times."""
    with suppress(OSError):
        os.utime(item)


def new_log() -> Path:
    area("logs").mkdir(parents=True, exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S-")
    handle, name = tempfile.mkstemp(".log", stamp, area("logs"))
    os.close(handle)
    return Path(name)


def require_space(folder: Path, needed: int, purpose: str, fix: str) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        raise UnsupportedError(
            "disk-full",
            f"{existing} has {free / 1e9:.1f} GB free, and {purpose} needs {needed / 1e9:.1f} GB.",
            fix,
        )


@dataclass(frozen=True)
class Item:
    area: Area
    path: Path
    size: int
    used_at: float


def items(areas: Iterable[Area] = AREAS) -> Iterator[Item]:
    """List the items of these areas. Wheels are in no area."""
    for name in areas:
        for path in sorted(area(name).glob("[!.]*")):
            with suppress(FileNotFoundError):
                yield Item(name, path, _size_of(path), path.stat().st_mtime)


def _size_of(path: Path) -> int:
    files = [Path(top, name) for top, _, names in os.walk(path) for name in names] or [path]
    return sum(file.lstat().st_size for file in files)


def remove(item: Item) -> bool:
    """Delete an item, unless another process is filling it."""
    try:
        with nullcontext() if item.area in _UNLOCKED else locked(item.path, timeout=0):
            if item.path.is_dir():
                (item.path / _COMPLETE).unlink(missing_ok=True)
                shutil.rmtree(item.path, ignore_errors=True)
            else:
                item.path.unlink(missing_ok=True)
    except TimeoutError:
        return False
    return True
