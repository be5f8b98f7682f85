"""Unpacks a zip or tar archive, and refuses entries that lead outside it.

tarfile's filters do not cover zip, and Python has them only from 3.10.12 and 3.11.4.
"""

import bz2
import copy
import gzip
import lzma
import os
import posixpath
import re
import shutil
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from apex_build.core.errors import InputError
from apex_build.source.content import require_within_limits

_DAMAGE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, UnicodeError, NotADirectoryError, FileExistsError, IsADirectoryError),
)
_MAX_PADDING = 2**20
# zipfile expands at once all the LZMA data that it reads, and reads as much as it is asked for.
_CHUNK_SIZE = 4096


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    executable: bool
    open: Callable[[], IO[bytes] | None]
    link: str | None = None  # its target, relative to the archive's root
    is_symlink: bool = False  # else a link is a hard one


def unpack(archive: Path, destination: Path) -> None:
    try:
        with ExitStack() as stack:
            members = _safe_members(_members(archive, stack), archive)
            written = 0
            for member in sorted(members, key=lambda member: member.link is not None):
                written += _write(member, destination)  # a link declares no size
                require_within_limits(len(members), written, str(archive))
        require_links_inside(destination, str(archive))
    except _DAMAGE_ERRORS as error:
        raise InputError(
            "archive-damaged",
            f"{archive} is not a whole .zip or tar archive.",
            "Download it again, or give --source a folder or a git URL.",
            tuple(str(error).splitlines()[:1]),
        ) from error


def require_links_inside(tree: Path, label: str) -> None:
    """Refuse a link to something outside the tree, which could change under the same digest."""
    for top, folders, files in os.walk(tree):
        for path in (Path(top, name) for name in (*folders, *files)):
            if path.is_symlink() and os.path.exists(path) and not _is_inside(path, tree):
                raise _unsafe(label, path.relative_to(tree).as_posix())


def _is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def _unsafe(label: str, name: str) -> InputError:
    return InputError(
        "archive-unsafe",
        f"{label} has an entry that leads outside it: {name!r}.",
        "If you trust it, unpack or clone it yourself, and give --source that folder.",
    )


def top_folder(unpacked: Path) -> Path:
    """Return the one folder that wraps the tree, as in GitHub's archives, or else `unpacked`."""
    entries = [p for p in unpacked.iterdir() if not p.name.startswith((".", "__MACOSX"))]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else unpacked


def _members(archive: Path, stack: ExitStack) -> Iterator[_Member]:
    if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
        zipped = stack.enter_context(zipfile.ZipFile(archive))
        for info in zipped.infolist():
            name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
            target = _open(zipped, info).read(4096).decode() if stat.S_ISLNK(mode) else None
            link = target and posixpath.join(posixpath.dirname(name), target)
            read = partial(_open, zipped, info)
            yield _Member(name, info.file_size, bool(mode & 0o100), read, link, bool(link))
        return
    tarred = stack.enter_context(tarfile.open(archive))  # noqa: SIM115
    for entry in tarred:
        start = posixpath.dirname(entry.name) if entry.issym() else ""
        link = posixpath.join(start, entry.linkname) if entry.linkname else None
        if entry.isfile() or entry.isdir() or link:
            name, reader = entry.name + "/" * entry.isdir(), partial(tarred.extractfile, entry)
            yield _Member(name, entry.size, bool(entry.mode & 0o100), reader, link, entry.issym())
    tarred.fileobj.read(_MAX_PADDING)  # reach gzip's checksum, which tarfile stops short of


def _open(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    """Open a zip's member. zipfile would expand a few kilobytes of bzip2 to gigabytes at once."""
    if info.compress_type != zipfile.ZIP_BZIP2:
        return zipped.open(info)
    packed = copy.copy(info)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, info.compress_size
    del packed.CRC  # that of the expanded data; bzip2 has checksums of its own
    return bz2.open(zipped.open(packed))


def _safe_members(members: Iterator[_Member], archive: Path) -> list[_Member]:
    safe, size = [], 0
    for member in members:
        if any(map(_leads_outside, filter(None, (member.name, member.link)))):
            raise _unsafe(str(archive), member.name)
        safe.append(member)
        size += member.size
        require_within_limits(len(safe), size, str(archive))
    return safe


def _leads_outside(name: str) -> bool:
    return bool(re.match(r"/|[A-Za-z]:|\.\.(/|$)", posixpath.normpath(name.replace("\\", "/"))))


def _write(member: _Member, destination: Path) -> int:
    """Write a member and return its size. Links come last, so no file is written through one."""
    path = destination / posixpath.normpath(member.name)
    original = destination / posixpath.normpath(member.link or member.name)
    if member.link and not (_is_inside(path, destination) and _is_inside(original, destination)):
        raise _unsafe("The archive", member.name)  # by way of other links
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.name.endswith("/"):
        path.mkdir(exist_ok=True)
    elif member.is_symlink and sys.platform != "win32":
        path.symlink_to(posixpath.relpath(original, path.parent))
    elif member.link:
        if original != path and original.exists():
            (shutil.copytree if original.is_dir() else shutil.copy)(original, path)
    elif source := member.open():
        with source, path.open("wb") as file:
            left = member.size
            while chunk := source.read(_CHUNK_SIZE):
                if (left := left - file.write(chunk)) < 0:
                    raise zipfile.BadZipFile(f"{member.name} is longer than its listed size")
        path.chmod(0o755 if member.executable else 0o644)
    return path.stat().st_size if path.is_file() else 0
