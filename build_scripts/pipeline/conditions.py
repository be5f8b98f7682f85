"""What a build has read besides its source's digest, and whether a cached wheel still stands.

A wheel's conditions are kept with its cache entry, each as `KIND NAME` with a fingerprint:

    file PATH       a header, library or other file outside the tree; PREFIX/ is the target's
    variable NAME   one that setup.py reads; NAME* stands for those that start so
    gpu             the capability that setup.py was shown, if it asked
    compiler PATH   one that was used, if it is a wrapper script
    wrappers        the scripts among the compilers that the request names, or finds first

A machine checks those that it can: one without a file, or without a compiler, is still served.
Extras of the source are conditions too, which source/extras.py checks.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from apex_build.core.arch import Arch
from apex_build.core.files import file_sha256
from apex_build.core.record import Record
from apex_build.core.target import Interpreter
from apex_build.pipeline.options import Request
from apex_build.source.locate import Source

PREFIX = "PREFIX/"


@dataclass(frozen=True)
class Conditions:
    request: Request
    source: Source
    interpreter: Interpreter | None
    archs: tuple[Arch, ...] | None

    def broken_by(self, record: Record) -> Iterator[str]:
        """Say how what a recorded build read differs here, one phrase each."""
        if not self.source.has_same_extras(record):
            yield "is built with other ignored files, submodules or git tags than this source has"
        for key, then in record.conditions.items():
            if self.fingerprint(key) not in (None, then):
                kind, _, name = key.partition(" ")
                yield f"is built with {_DIFFERENCES[kind].format(name)}"

    def of(self, keys: Iterable[str]) -> dict[str, str]:
        """Return the conditions of a build that has just read these."""
        return {key: self.fingerprint(key) or "" for key in sorted(keys)}

    def fingerprint(self, key: str) -> str | None:
        """Return a condition's value here, or None if this machine cannot tell it."""
        match key.split(" ", 1):
            case ["file", name]:
                prefix = self.interpreter.prefix if self.interpreter else Path(os.devnull)
                with suppress(OSError):
                    return file_sha256(prefix / name.removeprefix(PREFIX))
            case ["variable", pattern]:
                values = sorted(
                    item for item in os.environ.items() if fnmatchcase(item[0], pattern)
                )
                return _digest(values)
            case ["gpu"] if self.archs:
                return str(max(arch.capability for arch in self.archs))
            case ["wrappers"] if not self.request.cache_only and shutil.which(self._cxx[0]):
                home = self.request.cuda_home or os.environ.get("CUDA_HOME")
                found = map(shutil.which, [*self._cxx, *[f"{home}/bin/nvcc"] * bool(home)])
                return _digest(
                    file_sha256(p) for p in map(Path, filter(None, found)) if _is_script(p)
                )
            case ["compiler", name] if os.path.isfile(name):  # which release it is does not matter
                return file_sha256(Path(name)) if _is_script(Path(name)) else ""
        return None

    @property
    def _cxx(self) -> list[str]:
        named = self.request.cxx and os.path.expanduser(self.request.cxx)
        return [named] if named else os.environ.get("CXX", "").split() or ["g++"]


_DIFFERENCES = {
    "file": "another {}",
    "variable": "another value of {}",
    "gpu": "a setup.py that was shown another GPU",
    "compiler": "another wrapper script at {}",
    "wrappers": "other wrapper scripts around the compilers",
}


def _is_script(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(2) == b"#!"
    return False


def _digest(items: Iterable[object]) -> str:
    return hashlib.sha256(ascii([*items]).encode()).hexdigest()
