"""apex-build's own folder: its areas, and how their items are created, locked and removed.

APEX_BUILD_HOME may be a folder that holds the user's files too, so only what is provably ours is an
item: a folder with our marker in it, or the logs and objects that are named as we name them.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from apex_build.core import locks
from apex_build.core.errors import UnsupportedError
from apex_build.core.files import PARTIAL_NAME, delete, is_real_file, is_real_folder, size_of

Area = Literal["mirrors", "sources", "overlays", "toolchains", "environments", "objects", "logs"]
AREAS: tuple[Area, ...] = get_args(Area)

# A filled folder has one of these markers, which holds the folder's name.
_INCOMPLETE, _COMPLETE = ".apex-build-incomplete", ".apex-build-complete"
_LABEL = ".apex-build-label"
# These areas have no markers or locks, which would be thousands of files. Paths start at the area.
_OWN_FILES: dict[Area, re.Pattern[str]] = {
    "objects": re.compile(
        rf"[0-9a-f]{{64}}(\.form|/[0-9a-f]{{16}}\.(o|json)|/{PARTIAL_NAME})|{PARTIAL_NAME}"
    ),
    "logs": re.compile(r"\d{8}-\d{6}-(\w{8}\.log|slurm-\w{8}/\d+\.(log|out))"),
}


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

    It is filled in place, because environments and compilers record their own path. It is marked
    complete last, so a folder that a killed process left half-filled is started again.
    """
    if not is_filled(folder):
        with locked(folder):
            if not is_filled(folder):
                _fill(folder, fill)
    mark_used(folder)
    return folder


def _fill(folder: Path, fill: Callable[[Path], None]) -> None:
    if _is_marked(folder):
        _remove_marked(folder)
    elif os.path.lexists(folder) and (not is_real_folder(folder) or any(folder.iterdir())):
        raise UnsupportedError(
            "home-occupied",
            f"apex-build needs the path {folder}, and cannot tell that it made what is there.",
            "Move or delete it, or set APEX_BUILD_HOME to another folder.",
        )
    folder.mkdir(exist_ok=True)
    try:
        (folder / _INCOMPLETE).write_bytes(os.fsencode(folder.name))
        fill(folder)
        (folder / _INCOMPLETE).replace(folder / _COMPLETE)
    except BaseException:
        with suppress(OSError):
            _remove_marked(folder)
        raise


def _is_marked(folder: Path) -> bool:
    """Tell whether we made a folder. A user's link to one, or renamed copy, is not ours."""
    for marker in (_INCOMPLETE, _COMPLETE):
        with suppress(OSError):
            name = os.fsdecode((folder / marker).read_bytes())  # empty from release 0.1.0
            return name in (folder.name, "") and is_real_folder(folder)
    return False


def _remove_marked(folder: Path) -> None:
    """Delete a folder, its marker last: what a kill leaves is still ours, and is not used."""
    with suppress(FileNotFoundError):
        (folder / _COMPLETE).replace(folder / _INCOMPLETE)
    for path in sorted(folder.iterdir(), key=lambda path: path.name == _INCOMPLETE):
        delete(path)
    folder.rmdir()


def locked(item: Path, *, wait: bool = True) -> AbstractContextManager[None]:
    """Hold the lock of one item. Without `wait`, raise TimeoutError if it is taken."""
    return locks.hold(item.parent / ".locks" / f"{item.name}.lock", wait=wait)


def mark_used(item: Path) -> None:
    """Touch an item for `cache prune`, which cannot rely on access times."""
    with suppress(OSError):
        os.utime(item)


def set_label(folder: Path, label: str) -> None:
    """Give an item that is named by a hash the name that `cache list` shows."""
    (folder / _LABEL).write_text(label, "utf-8", "replace")


def label_of(item: Path) -> str:
    with suppress(OSError):
        return (item / _LABEL).read_text("utf-8", "replace")
    return re.sub(r"-[0-9a-f]{8,}$", "", item.name)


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
    """List what we made in these areas. Wheels are in no area."""
    for name in areas:
        for path in sorted(area(name).glob("*")):
            with suppress(FileNotFoundError, PermissionError):
                if name not in _OWN_FILES:
                    if _is_marked(path):
                        yield Item(name, path, size_of(path), path.stat().st_mtime)
                elif files := _own_files(name, path):
                    size = sum(file.stat().st_size for file in files)
                    yield Item(name, path, size, path.stat().st_mtime)


def _own_files(name: Area, path: Path) -> list[Path]:
    """List our logs or objects at or in `path`."""
    files = [
        file
        for file in (path.glob("*") if is_real_folder(path) else [path])
        if _OWN_FILES[name].fullmatch(file.relative_to(path.parent).as_posix())
        and is_real_file(file)
    ]
    if name == "logs" and files == [path]:
        # Others name logs by the time too. Ours are empty, or begin with a command.
        with path.open("rb") as log:
            return files if log.read(2) in (b"", b"$ ") else []
    return files


def remove(item: Item) -> bool:
    """Delete what is ours of an item. Return False if another process is filling it."""
    if item.area in _OWN_FILES:
        with suppress(FileNotFoundError):  # another process has removed it
            for file in _own_files(item.area, item.path):
                file.unlink(missing_ok=True)
        with suppress(OSError):  # it was a file, or holds something of the user's
            item.path.rmdir()
        return True
    try:
        with locked(item.path, wait=False):
            if _is_marked(item.path):
                _remove_marked(item.path)
    except TimeoutError:
        return False
    return True
