"""Write down the paths in the tree that a build looks for, as glob patterns."""

import glob
import os
import pathlib
import posixpath
import re
import sys
from types import FrameType
from typing import Any, Callable, Iterator, List, Optional, Set

import setuptools.glob
from setuptools.command.egg_info import FileList

# As in source/extras.py
HISTORY, BRANCH, ANYTHING, UNWATCHED, OVERWRITTEN = (
    ".git",
    ".git/HEAD",
    ":anything",
    ":unwatched",
    "!",
)
FROM_GIT = ("setuptools_scm", "vcs_versioning")
GLOBS = ("glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob")
PROGRAMS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.spawn")
# Their listings serve a pattern that is written down itself, an import, or a deletion.
INDIRECT = re.compile(r"_iglob|r?glob|global_include|_fill_cache|children|_rmtree\w*")
# Commands that read no file of the tree.
HARMLESS = re.compile(
    r"\S+( (-[vV]|--version|-dump\S+|--?print-\S+))+"
    r"|(\S*/)?(git(?! (apply|am)\b)|which|uname|lsb_release|ldconfig|nvidia-smi"
    r"|pip[\d.]*|python[\d.]* -m pip)\b[^;&|]*"
)


class Watcher:
    def __init__(self, journal: str, top: str) -> None:
        self.journal = journal
        self.top = top
        self.package = str(self.relative("."))  # where the build runs
        self.seen: Set[str] = set()

    def start(self) -> None:
        if sys.version_info < (3, 9):  # it lacks the audit events
            for pattern in (UNWATCHED, HISTORY, BRANCH):
                self.write(pattern)
        else:
            sys.addaudithook(self.on_event)
        sys.meta_path.append(self)  # type: ignore[arg-type]
        # These raise no event.
        for name in ("stat", "lstat", "access"):
            wrap(os, name, self.on_stat)
        for name in ("exists", "isfile", "isdir") if os.name == "nt" else ():
            wrap(os.path, name, self.on_stat)
        if hasattr(pathlib, "_NormalAccessor"):
            pathlib._NormalAccessor.stat = staticmethod(os.stat)
        wrap(
            setuptools.glob, "iglob", lambda pattern, *_, **__: self.look(pattern, is_pattern=True)
        )
        wrap(FileList, "global_include", lambda _, pattern: self.look(".", "**/" + pattern))

    def on_stat(self, path: Any = None, *_: Any, **options: Any) -> None:
        if options.get("dir_fd") is None:
            self.look(path)

    def find_spec(self, name: str, folders: Optional[List[str]], *_: Any) -> None:
        """Note an import that every other finder has failed at."""
        for folder in folders or sys.path:
            self.look(os.path.join(folder, name.rpartition(".")[2] + ".py"))
            self.look(os.path.join(folder, name.rpartition(".")[2], "__init__.py"))

    def on_event(self, event: str, arguments: Any) -> None:
        if event == "open" and not (arguments[1] is None and self.is_indirect()):
            self.on_open(*arguments)
        elif event in ("os.listdir", "os.scandir") and not self.is_indirect():
            self.on_listing(arguments[0] or ".")
        elif event == "glob.glob/2" and arguments[2]:
            self.look(arguments[2], os.fsdecode(arguments[0]))
        elif event == GLOBS[0]:
            self.look(arguments[0], is_pattern=True)
        elif event in GLOBS:
            self.look(arguments[0], "**/" * (event == GLOBS[2]) + str(arguments[1]))
        elif event in PROGRAMS:
            self.look(arguments[2] if event == PROGRAMS[0] else None)  # the folder that it runs in
            self.on_program(arguments[0 if event == "os.system" else 1 + (event == "os.spawn")])

    def on_open(self, path: Any, mode: Optional[str], flags: int) -> None:
        name = self.relative(path)
        if name and flags & os.O_TRUNC and glob.escape(name) not in self.seen:
            self.seen.add(glob.escape(name))
            self.look(path, mark=OVERWRITTEN)
        elif name:
            self.look(path)
        elif isinstance(path, (str, os.PathLike)) and not flags & (os.O_WRONLY | os.O_RDWR):
            # A file elsewhere goes by its whole path, if the tree's own code reads it.
            callers = {
                frame.f_globals.get("__name__", "").split(".")[0] for frame in self.callers()
            }
            is_own = callers <= {"watch", "pathlib", "codecs", "configparser", "shutil"}
            if is_own:
                self.write(glob.escape(os.path.abspath(path)))

    def on_listing(self, folder: Any) -> None:
        """Count all that is listed, unless setuptools is only looking for packages."""
        callers = [frame.f_globals.get("__name__", "") for frame in self.callers()]
        is_top = self.relative(folder) == self.package
        # setuptools_scm keeps only what git tracks.
        if any(name.startswith(("compiling", "glob", *FROM_GIT)) for name in callers):
            return
        if is_top and self.is_in_setuptools():
            self.look(folder, "*/__init__.py")
        else:
            self.look(folder, "*/*.py" if "setuptools.discovery" in callers else "*")

    def on_program(self, command: Any) -> None:
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        line = re.sub(r"^\S*\bsh -c ", "", " ".join(map(os.fsdecode, words)))
        callers = [frame.f_globals.get("__name__", "") for frame in self.callers()]
        is_git = re.search(r"\bgit\b", line)
        if is_git:
            self.write(HISTORY)
            for word in line.split():  # as in `git submodule update third_party/cutlass`
                if "/" in word:
                    self.look(word)
        is_for_version = any(name.startswith(FROM_GIT) for name in callers)
        if is_git and re.search(r"abbrev-ref|symbolic|branch", line) and not is_for_version:
            self.write(BRANCH)
        # What the compilers read is known from their commands.
        is_compiler = "torch.utils.cpp_extension" in callers or "compiling" in callers
        if not (is_compiler or HARMLESS.fullmatch(line)):
            self.write(ANYTHING)

    def callers(self) -> Iterator[FrameType]:
        """Yield the frames outwards, up to the first of the tree's own code."""
        frame: Optional[FrameType] = sys._getframe()
        while frame and not self.is_own(frame):
            yield frame
            frame = frame.f_back

    def is_own(self, frame: FrameType) -> bool:
        return str(frame.f_globals.get("__file__")).startswith((self.top + os.sep, "setup.py"))

    def is_indirect(self) -> bool:
        return any(INDIRECT.fullmatch(frame.f_code.co_name) for frame in self.callers())

    def relative(self, path: Any) -> Optional[str]:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        full = os.path.abspath(os.fsdecode(path))
        if not (full + os.sep).startswith(self.top + os.sep):
            return None
        return full[len(self.top) + 1 :].replace(os.sep, "/") or "."

    def look(self, path: Any, inner: str = "", is_pattern: bool = False, mark: str = "") -> None:
        name = self.relative(path) or ""
        is_output = (name + "/").startswith(posixpath.normpath(self.package + "/build") + "/")
        if name.partition("/")[0] == HISTORY:
            self.write(HISTORY)
            self.write(BRANCH * (name == BRANCH))
        elif name and not (is_output and self.is_in_setuptools()):  # which makes its own
            parts = [] if name == "." else [name if is_pattern or mark else glob.escape(name)]
            self.write(mark + "/".join(parts + [inner] * bool(inner)))

    def is_in_setuptools(self) -> bool:
        names = (frame.f_globals.get("__name__", "") for frame in self.callers())
        return any(
            name.startswith(("setuptools", "distutils", "wheel", "pkg_resources")) for name in names
        )

    def write(self, pattern: str) -> None:
        if pattern and pattern not in self.seen:
            self.seen.add(pattern)
            with open(self.journal, "ab") as journal:  # at once, since forks write too
                journal.write(os.fsencode(pattern) + b"\0")


def wrap(owner: Any, name: str, before: Callable[..., None]) -> None:
    real = getattr(owner, name)

    def wrapper(*arguments: Any, **options: Any) -> Any:
        before(*arguments, **options)
        return real(*arguments, **options)

    setattr(owner, name, wrapper)
    for supported in (os.supports_follow_symlinks, os.supports_dir_fd, os.supports_fd):
        if real in supported:  # shutil asks
            supported.add(wrapper)
