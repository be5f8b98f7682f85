"""A cache in a folder, which may be on a shared filesystem and belong to a group."""

import os
import shutil
import stat
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from apex_build.cache.storages.base import (
    BUCKET_NAME,
    CHUNK_SIZE,
    LISTING,
    OBJECTS,
    ROOT,
    File,
    Storage,
)
from apex_build.core import home
from apex_build.core.files import atomic_write


def is_cache_folder(folder: Path) -> bool:
    """Tell whether a folder has compiled objects, or a `v1/` with only buckets and refs in it."""
    if any(folder.glob(f"{OBJECTS}/*/{LISTING}")):
        return True
    names = [path.name for path in folder.glob(f"{ROOT}/[!.]*")]
    return bool(names) and all(n in (LISTING, "refs") or BUCKET_NAME.fullmatch(n) for n in names)


class Folder(Storage):
    remote = False

    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)
        self.is_own = root == home.default_cache()
        top = root / ROOT if os.path.isdir(root / ROOT) else root
        self.read_only = os.path.isdir(top) and not os.access(top, os.W_OK)

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self.root / folder)
        except FileNotFoundError:
            return []

    def chunks(self, path: str) -> Generator[bytes, None, None]:
        with (self.root / path).open("rb") as file:
            while chunk := file.read(CHUNK_SIZE):
                yield chunk

    def files(self, folder: str) -> list[File]:
        found = []
        for name in self.names(folder):
            path = f"{folder}/{name}"
            with suppress(FileNotFoundError):
                status = (self.root / path).lstat()
                if stat.S_ISDIR(status.st_mode):
                    found += self.files(path)
                else:
                    found.append(File(path, status.st_size, status.st_mtime))
        return found

    def write(self, path: str, content: bytes | Path) -> None:
        with atomic_write(self.root / path, parents=False) as partial, self._open(partial) as file:
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file, CHUNK_SIZE)
            else:
                file.write(content)

    def create(self, path: str, content: bytes) -> None:
        file = self._open(self.root / path)
        try:
            with file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            (self.root / path).unlink(missing_ok=True)
            raise

    def delete(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            (self.root / path).parent.rmdir()

    def require_present(self) -> None:
        if not self.root.exists() and not self.is_own:
            raise FileNotFoundError("the folder does not exist")

    def mark_used(self, path: str) -> None:
        with suppress(OSError):
            os.utime(self.root / path)

    def tampering_risk(self, path: str) -> str | None:
        if sys.platform == "win32":  # its mode bits say nothing about who may write
            return None
        for part in reversed((Path(path), *Path(path).parents)):
            with suppress(OSError):
                if (self.root / part).stat().st_mode & stat.S_IWOTH:
                    return f"everyone can write to {self.root / part} (chmod o-w closes it)"
        return None

    def _open(self, path: Path) -> BinaryIO:
        """Create a shared file with O_EXCL, which unlike flock is reliable on NFS 3 and later."""
        # Deleting a folder's last file deletes the folder, perhaps just after we made it: retry.
        for _ in range(10):
            with suppress(FileNotFoundError):
                return open(path, "xb", opener=self._open_shared)
            with suppress(FileNotFoundError):
                self._make_folder(path.parent)
        return open(path, "xb", opener=self._open_shared)

    def _open_shared(self, path: str, flags: int) -> int:
        descriptor = os.open(path, flags, 0o644)
        self._share(Path(path))
        return descriptor

    def _make_folder(self, folder: Path) -> None:
        if folder != self.root and not folder.parent.is_dir():
            self._make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(parents=folder == self.root)
            self._share(folder)

    def _share(self, path: Path) -> None:
        """Give a new path the group and permissions of the cache's folder, whatever the umask."""
        if sys.platform == "win32":
            return
        root = self.root.stat()
        mode = stat.S_IMODE(root.st_mode)
        if path == self.root:
            mode |= stat.S_IRGRP | stat.S_IXGRP
        elif not path.is_dir():
            mode = stat.S_IWUSR | mode & (0o644 if mode & stat.S_ISVTX else 0o664)
        with suppress(OSError):  # we are not in that group
            os.chown(path, -1, root.st_gid)
        with suppress(OSError):  # the filesystem has no permissions
            path.chmod(mode)
