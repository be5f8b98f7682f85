"""Write down the paths in the tree that a build looks for, as glob patterns."""

import glob
import os
import pathlib
import re
import sys
from types import FrameType
from typing import Any, Callable, Iterator, List, Optional, Set

import setuptools.glob
from setuptools.command.egg_info import FileList

HISTORY, ANYTHING = ".git", ":anything"  # as in source/extras.py
GLOBS = ("glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob")
PROGRAMS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "os.spawn")
# Their listings serve a pattern that is written down itself, an import, or a deletion.
INDIRECT = re.compile(r"_iglob|r?glob|global_include|_fill_cache|children|_rmtree\w*")
# Commands that read no file of the tree.
HARMLESS = re.compile(
    r"\S+( (-[vV]|--version|-dump\S+|--?print-\S+))+"
    r"|(\S*/)?(git|which|uname|lsb_release|ldconfig|nvidia-smi"
    r"|pip[\d.]*|python[\d.]* -m pip)\b[^;&|]*"
)


class Watcher:
    def __init__(self, journal: str) -> None:
        self.journal = journal
        self.top = os.getcwd()
        self.seen: Set[str] = set()

    def start(self) -> None:
        if sys.version_info < (3, 9):  # it lacks the audit events
            self.write(ANYTHING)
            self.write(HISTORY)
            return
        sys.addaudithook(self.on_event)
        sys.meta_path.append(self)  # type: ignore[arg-type]
        # These raise no event.
        for name in ("stat", "lstat", "access"):
            wrap(os, name, self.on_stat)
        if hasattr(pathlib, "_NormalAccessor"):
            pathlib._NormalAccessor.stat = staticmethod(os.stat)
        wrap(
            setuptools.glob, "iglob", lambda pattern, *_, **__: self.look(pattern, is_pattern=True)
        )
        wrap(FileList, "global_include", lambda _, pattern: self.write("**/" + pattern))

    def on_stat(self, path: Any = None, *_: Any, **options: Any) -> None:
        if options.get("dir_fd") is None and sys._getframe(2).f_code.co_name != "files_of":
            self.look(path)

    def find_spec(self, name: str, folders: Optional[List[str]], *_: Any) -> None:
        """Note an import that every other finder has failed at."""
        for folder in folders or sys.path:
            self.look(os.path.join(folder, name.rpartition(".")[2] + ".py"))
            self.look(os.path.join(folder, name.rpartition(".")[2], "__init__.py"))

    def on_event(self, event: str, arguments: Any) -> None:
        if event == "open" and not (arguments[1] is None and self.is_indirect()):
            self.look(arguments[0])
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
            self.on_program(arguments[0 if event == "os.system" else 1 + (event == "os.spawn")])

    def on_open(self, path: Any, mode: Optional[str], flags: int) -> None:
        """Write down the whole path of a file elsewhere that the tree's own code reads."""
        if isinstance(path, (str, os.PathLike)) and not flags & (os.O_WRONLY | os.O_RDWR):
            callers = {
                frame.f_globals.get("__name__", "").split(".")[0] for frame in self.callers()
            }
            is_own = callers <= {"watch", "pathlib", "codecs", "configparser", "shutil"}
            if is_own and not self.relative(path):
                self.write(glob.escape(os.path.abspath(path)))

    def on_listing(self, folder: Any) -> None:
        """Count all that is listed, unless setuptools is only looking for packages."""
        callers = [frame.f_globals.get("__name__", "") for frame in self.callers()]
        is_top = self.relative(folder) == "."
        if "compiling" in callers:
            return
        if is_top and any(name.startswith(("setuptools", "pkg_resources")) for name in callers):
            self.look(folder, "*/__init__.py")
        else:
            self.look(folder, "*/*.py" if "setuptools.discovery" in callers else "*")

    def on_program(self, command: Any) -> None:
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        line = re.sub(r"^\S*\bsh -c ", "", " ".join(map(os.fsdecode, words)))
        callers = [frame.f_globals.get("__name__", "") for frame in self.callers()]
        if re.search(r"\bgit\b", line):
            self.write(HISTORY)
            for word in line.split():  # as in `git submodule update third_party/cutlass`
                if "/" in word:
                    self.look(word)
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
        return str(frame.f_globals.get("__file__")).startswith(self.top + os.sep)

    def is_indirect(self) -> bool:
        return any(INDIRECT.fullmatch(frame.f_code.co_name) for frame in self.callers())

    def relative(self, path: Any) -> Optional[str]:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        full = os.path.abspath(os.fsdecode(path))
        if not (full + os.sep).startswith(self.top + os.sep):
            return None
        return full[len(self.top) + 1 :].replace(os.sep, "/") or "."

    def look(self, path: Any, inner: str = "", is_pattern: bool = False) -> None:
        name = self.relative(path)
        if name and name.partition("/")[0] == HISTORY:
            self.write(HISTORY)
        elif name:
            parts = [] if name == "." else [name if is_pattern else glob.escape(name)]
            self.write("/".join(parts + [inner] * bool(inner)))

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
