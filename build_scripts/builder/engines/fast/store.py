"""Keeps compiled objects, so that nothing is compiled twice.

A key names a folder. In it, each object stands beside a manifest: the hash of every file that the
compiler read, and a digest of where else it could have found them. Times play no part.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from apex_build.builder.engines.fast.units import CompileMode
from apex_build.builder.includes import is_library
from apex_build.builder.workspace import Workspace
from apex_build.core import home
from apex_build.core.errors import InputError
from apex_build.core.files import atomic_write

DEFAULT_LIMIT_GB = 5.0
_READS_UNLISTED_FILE = re.compile(r"(^|[,=])@|-specs|-fprofile-use|-fplugin|-options-file|^-optf")


def size_limit() -> int:
    text = os.environ.get("APEX_BUILD_OBJECTS_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        cause = f"APEX_BUILD_OBJECTS_GB is {text!r}, which is no number."
        raise InputError(
            "usage", cause, "Set it to the gigabytes that objects may take, such as 5."
        )
    return int(float(text) * 1e9)


class ObjectStore:
    """An `output` is a path in the workspace, with the compiler's depfile beside it as `.d`."""

    def __init__(self, workspace: Workspace, system_dirs: Sequence[str]) -> None:
        self._workspace, self._root = workspace, workspace.root
        self._system_dirs = system_dirs
        self._folder = home.area("objects")
        self._limit = size_limit()
        self._examine = cache(lambda name: _examine(self._root / name))
        self._exists = cache(lambda *parts: os.path.exists(os.path.join(self._root, *parts)))
        self._listing = cache(lambda folder: {p.name for p in (self._root / folder).glob("*")})

    def restore(self, key: str, output: str, command: Sequence[str]) -> list[str]:
        """Copy a stored object to `output`. Return the files that it was made from, if one fits."""
        for manifest in (self._folder / key).glob("*.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):  # damaged, or being pruned
                entry = json.loads(manifest.read_bytes())
                names = [name for name, _ in entry["read"]]
                is_same = all(self._examine(name).hash == known for name, known in entry["read"])
                if is_same and entry["found"] == self._lookups(names, command):
                    content = manifest.with_suffix(".o").read_bytes()
                    if hashlib.sha256(content).hexdigest() == entry["object"]:
                        (self._root / output).write_bytes(content)
                        home.mark_used(manifest.parent)
                        return names
        return []

    def keep(self, key: str, output: str, command: Sequence[str]) -> None:
        """Store an object. A full or read-only store costs time later, and nothing now."""
        with suppress(OSError):
            names = self.files_read(output)
            if any(_READS_UNLISTED_FILE.search(word) for word in command):
                return
            if any(self._examine(name).is_unpredictable and not is_library(name) for name in names):
                return
            content = (self._root / output).read_bytes()
            inputs = {
                "read": [(name, self._examine(name).hash) for name in names],
                "found": self._lookups(names, command),
            }
            stem = self._folder / key / hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]
            with atomic_write(stem.with_suffix(".o")) as partial:
                partial.write_bytes(content)
            with atomic_write(stem.with_suffix(".json")) as partial:
                digest = hashlib.sha256(content).hexdigest()
                partial.write_text(json.dumps({"object": digest, **inputs}))

    def files_read(self, output: str) -> list[str]:
        """Read an output's depfile, which has make's syntax."""
        depfile = (self._root / f"{output}.d").read_bytes()
        words = re.findall(
            r"(?:\\.|[^\s\\])+", os.fsdecode(depfile).replace("\\\n", " ").partition(":")[2]
        )
        names = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words)
        return sorted(set(map(self._workspace.portable, names)))

    def _lookups(self, read: Sequence[str], command: Sequence[str]) -> str:
        """Digest which folders hold the headers that were read, or that __has_include asked for.

        A depfile lists only what was found. A new header can hide one of those, or turn an answer.
        """
        flags = re.findall(
            r"\0(?:-I|-isystem|-iquote|-idirafter)\0?([^\0]+)", "\0".join(("", *command))
        )
        beside = (os.path.dirname(n) for n in read if not is_library(n) or self._examine(n).probes)
        folders = sorted({*map(self._workspace.portable, flags), *self._system_dirs, *beside})
        names = {probe for name in read for probe in self._examine(name).probes}
        for prefix in (f"{folder}/" for folder in folders):
            names.update(name.removeprefix(prefix) for name in read if name.startswith(prefix))
        tops = [(name, name.partition("/")[0]) for name in sorted(names)]
        found = [
            (folder, name)
            for folder in folders
            for present in [self._listing(folder) | {"", ".", ".."}]
            for name, top in tops
            if top in present and self._exists(folder, name)
        ]
        return hashlib.sha256(ascii(found).encode()).hexdigest()

    def load_mode(self, file_key: str) -> tuple[CompileMode, str] | None:
        """Return the mode that this file fell back to in an earlier build, and why."""
        with suppress(OSError, KeyError, ValueError):
            mode, _, reason = (self._folder / f"{file_key}.form").read_text("utf-8").partition("\n")
            return CompileMode[mode], reason
        return None

    def save_mode(self, file_key: str, mode: CompileMode, reason: str) -> None:
        with suppress(OSError), atomic_write(self._folder / f"{file_key}.form") as partial:
            partial.write_text(f"{mode.name}\n{reason}", "utf-8", "replace")

    def trim(self) -> None:
        """Drop the least recently used objects that do not fit the limit."""
        room = self._limit
        with suppress(OSError):
            for item in sorted(home.items(["objects"]), key=lambda item: -item.used_at):
                room -= item.size
                if room < 0:
                    home.remove(item)


class _Input(NamedTuple):
    hash: str
    probes: list[str]  # the headers that it asks __has_include for
    is_unpredictable: bool  # its object depends on something that no depfile lists


def _examine(path: Path) -> _Input:
    content = path.read_bytes()
    probes = re.findall(rb'__has_include\w*\s*\(\s*(?:[<"]([^>"\n]+))?', content)
    hidden = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__", b".incbin", b".include")
    return _Input(
        hashlib.sha256(content).hexdigest(),
        [os.fsdecode(probe) for probe in probes if probe],
        not all(probes) or any(word in content for word in hidden),
    )
