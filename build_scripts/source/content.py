"""Sorts a folder's entries into the source and its extras, and hashes and copies the source."""

import hashlib
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from apex_build.cache.storages.folder import is_cache_folder
from apex_build.core import home
from apex_build.core.errors import InputError
from apex_build.core.files import file_sha256, text_of

MAX_FILES = 50_000
MAX_BYTES = 2 * 10**9
LARGE_BYTES = 10**8
UNTRACKED, IGNORED = "??", "!!"  # in `git status`
_ALWAYS = ("setup.py", "pyproject.toml", ".gitmodules")  # read before any build looks for them
_NEVER = (".git", "__pycache__")
# What setuptools wrote in an earlier build, and would mix into this one.
_BUILD_OUTPUT = re.compile(
    r"(.*/)?([^/]*\.egg-info|\.eggs|build/(lib|temp|bdist|scripts)[.-][^/]*|dist/[^/]*\.whl)(/.*)?"
)
# What builds, jobs and editors leave behind, where git does not track it.
_CLUTTER = re.compile(
    r"build|dist|wheelhouse|\.hg|\.svn|(.*/)?(\.DS_Store|Thumbs\.db)"
    r"|.*(\.(pyc|so|pyd|o|whl|orig|rej|swp|log|out|err)|~)"
)
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


@dataclass(frozen=True)
class Tree:
    """A source tree. Its extras count only if a build looks for them: see extras.py."""

    folder: Path
    is_whole: bool = False  # a commit or an archive, which has no extras
    status: Mapping[str, str] | None = None  # what `git status` says of each path that it lists
    subdirectory: str = ""  # the package's folder. All that lies outside it is an extra

    @property
    def names(self) -> list[str]:
        """The paths of the source's files and links, and of its folders with a / at the end."""
        return self._sorted[0]

    @property
    def extras(self) -> list[str]:
        """The paths of the extras, without those of what lies in them."""
        return self._sorted[1]

    @cached_property
    def edits(self) -> set[str]:
        """The paths in which the source differs from git's HEAD."""
        status, submodules = self.status or {}, self.submodules
        untracked = tuple(f"{name}/" for name in status if status[name] == UNTRACKED)
        added = (n for n in self.names if n[-1] != "/" and f"{n}/".startswith(untracked))
        changed = (n for n in status if status[n] not in (UNTRACKED, IGNORED))
        return {n for n in (*added, *changed) if self._is_inside(n)} - submodules.keys()

    @cached_property
    def submodules(self) -> dict[str, str]:
        """The URL of each submodule that is empty or a checkout of its own, by path."""
        return {
            path: url
            for path, url in submodule_paths(self.folder).items()
            if (self.folder / path / ".git").exists() or not any((self.folder / path).glob("*"))
        }

    def digest(self) -> str:
        total = hashlib.sha256(b"[]")  # as in version 1, so that a plain tree keeps its digest
        for name in self.names:
            if name[-1] != "/":
                total.update(os.fsencode(name) + b"\0" + self.fingerprint(name))
        return total.hexdigest()

    def fingerprint(self, name: str) -> bytes:
        """Hash a link's target, or a file's bytes and whether it is executable."""
        path = self.folder / name
        if self._stays_link(path):
            return b"link" + hashlib.sha256(os.fsencode(os.readlink(path))).digest()
        is_executable = bool(path.stat().st_mode & stat.S_IXUSR)
        return b"executable" * is_executable + bytes.fromhex(file_sha256(path))

    def copy(self, destination: Path, names: Iterable[str] | None = None) -> None:
        """Copy these entries, by default the source. Each copy can be written to.

        A folder's files keep their times, by which make and Cython tell what is out of date.
        """
        now = time.time_ns()
        for name in self.names if names is None else names:
            path, copy = self.folder / name, destination / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if self._stays_link(path):
                if not copy.is_symlink():
                    copy.symlink_to(os.readlink(path))
            elif path.is_dir():
                copy.mkdir(exist_ok=True)
            else:
                shutil.copyfile(path, copy)
                status = path.stat()
                copy.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
                os.utime(copy, ns=(now, now if self.is_whole else status.st_mtime_ns))

    @cached_property
    def _sorted(self) -> tuple[list[str], list[str]]:
        names, extras, size = list[str](), list[str](), 0
        for name, is_extra, file_size in self._walk("", self.status is not None, ()):
            (extras if is_extra else names).append(name)
            size += file_size
            require_within_limits(len(names), size, str(self.folder))
        return sorted(names), extras

    def _walk(
        self, prefix: str, is_tracked: bool, ancestors: tuple[Path, ...]
    ) -> Iterator[tuple[str, bool, int]]:
        """Yield each entry below the folder `prefix`, whether it is an extra, and its size."""
        if (real := (self.folder / prefix).resolve()) in ancestors:
            return
        for entry in list(os.scandir(self.folder / prefix)):
            name = prefix + entry.name
            is_always = name.removeprefix(f"{self.subdirectory}/") in _ALWAYS
            state = None if is_always else (self.status or {}).get(name)
            if state == IGNORED and not entry.is_dir():
                yield name, True, 0  # at once, since a data set may be many
                continue
            counts = self.is_whole or (is_tracked and state not in (UNTRACKED, IGNORED))
            if entry.name in _NEVER or not (counts or self._may_be_read(name)):
                continue
            is_extra = not counts and (state == IGNORED or self._is_extra(name))
            leads_inside = f"{self.subdirectory}/".startswith(f"{name}/")
            if not leads_inside and (is_extra or not self._is_inside(name)):
                yield name, True, 0
            elif entry.is_symlink() and self._stays_link(self.folder / name):
                yield name, False, 0
            elif entry.is_file():
                yield name, False, entry.stat().st_size
            elif entry.is_dir():
                yield f"{name}/", False, 0
                if self.is_whole or name not in self.submodules:
                    yield from self._walk(f"{name}/", counts, (*ancestors, real))

    def _is_inside(self, name: str) -> bool:
        return not self.subdirectory or name.startswith((f"{self.subdirectory}/", ".gitmodules"))

    def _may_be_read(self, name: str) -> bool:
        """Rule out an earlier build's output, and the environments and caches that CI keeps."""
        path = self.folder / name
        if _BUILD_OUTPUT.fullmatch(name):  # an sdist's .egg-info lists its data files
            return ".egg-info" in name and (self.folder / self.subdirectory / "PKG-INFO").exists()
        return not path.is_dir() or not (
            any(os.path.exists(path / marker) for marker in _MARKERS)
            or path.resolve() == home.root().resolve()
            or is_cache_folder(path)
        )

    def _is_extra(self, name: str) -> bool:
        """Judge an entry that git neither tracks nor ignores."""
        path, name = self.folder / name, name.removeprefix(f"{self.subdirectory}/")
        if _CLUTTER.fullmatch(name) or (path.is_file() and path.stat().st_size > LARGE_BYTES):
            return True
        is_stray = path.name[0] == "." or path.is_symlink() or ("/" not in name and path.is_file())
        return self.status is not None and is_stray

    def _stays_link(self, path: Path) -> bool:
        """Tell a link that means the same in a copy. Any other is copied as what it leads to."""
        if not path.is_symlink() or (sys.platform == "win32" and os.path.exists(path)):
            return False
        target = os.path.join(path.parent.relative_to(self.folder), os.readlink(path))
        is_inside = not (os.path.isabs(target) or os.path.normpath(target).startswith(".."))
        return is_inside or not os.path.exists(path)


def is_left_by_builds(name: str) -> bool:
    """Tell the paths that are never taken from a user's folder, whatever a build looks for."""
    return bool(_BUILD_OUTPUT.fullmatch(name)) or any(part in _NEVER for part in name.split("/"))


def require_within_limits(count: int, size: int, label: str) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            "source-too-large",
            f"{label} holds more than {MAX_FILES:,} files or {MAX_BYTES // 10**9} GB.",
            "Have git ignore other data, move it out, or name a commit with --ref.",
        )


def submodule_paths(tree: Path) -> dict[str, str]:
    """Return each submodule's URL, by path."""
    sections = (
        dict(re.findall(r"^\s*(path|url)\s*=\s*(.*?)\s*$", section, re.MULTILINE))
        for section in text_of(tree / ".gitmodules").split("[submodule")
    )
    found = {section["path"]: section.get("url", "") for section in sections if "path" in section}
    return {p: url for p, url in found.items() if not os.path.isabs(p) and ".." not in p}
