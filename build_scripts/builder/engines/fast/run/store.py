"""Decides when a step's stored outputs can be used, so that nothing is compiled twice.

A step's key covers its commands and inputs. The conditions stored with its outputs are the hash of
every other file that it read, and a digest of where else it could have found them. Times play no
part.
"""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.includes import PROBE, is_library, without_probe_aliases
from apex_build.builder.workspace import Workspace
from apex_build.cache.objects import Conditions, Objects
from apex_build.core import home
from apex_build.core.errors import InputError
from apex_build.core.files import file_sha256

DEFAULT_LIMIT_GB = 5.0
_DEPENDS_ON_UNLISTED = re.compile(
    r"(^|[,=])@|-specs|-fprofile-use|-fplugin|-options-file|^-optf|-m(arch|cpu|tune)=native"
)


def size_limit() -> int:
    text = os.environ.get("APEX_BUILD_OBJECTS_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        cause = f"APEX_BUILD_OBJECTS_GB is {text!r}, which is no number."
        raise InputError(
            "usage", cause, "Set it to the gigabytes that objects may take, such as 5."
        )
    return int(float(text) * 1e9)


@dataclass(frozen=True)
class ObjectRequest:
    """What identifies a step's outputs in the store. Paths are relative to the workspace."""

    key: str  # of its compilers and commands
    inputs: Sequence[str]
    outputs: Sequence[str]
    command: Sequence[str]
    has_depfile: bool = True  # beside its first output, as `.d`


class ObjectStore:
    def __init__(self, workspace: Workspace, compilers: Compilers, objects: Objects) -> None:
        self._workspace, self._root = workspace, workspace.root
        self._compilers = compilers
        self._objects = objects
        self._limit = size_limit()
        self.read: set[str] = set()  # by all the steps that were restored or kept
        self.has_all = True  # no step's outputs depend on more than is known
        self._examine = cache(lambda name: _examine(self._root, name))
        self._exists = cache(lambda *parts: os.path.exists(os.path.join(self._root, *parts)))
        self._listing = cache(lambda folder: {p.name for p in (self._root / folder).glob("*")})

    def restore(self, request: ObjectRequest) -> list[str] | None:
        """Write the stored outputs, if there are any. Return the files that they were made from."""

        def holds(conditions: Conditions) -> bool:
            with suppress(OSError):
                read = conditions["read"]
                is_same = all(self._examine(name).hash == known for name, known in read.items())
                return is_same and conditions["found"] == self._lookups([*read], request.command)
            return False

        key = self._full_key(request)
        if not (found := self._objects.find(key, holds)):
            return None
        conditions, content = found
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for number, name in enumerate(request.outputs):
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                (self._root / name).write_bytes(archive.read(str(number)))
        self._objects.keep(key, conditions, content)  # copy it to the caches that lack it
        self.read.update(conditions["read"])
        return list(conditions["read"])

    def keep(self, request: ObjectRequest, read: Iterable[str] = ()) -> list[str]:
        """Store the outputs, unless they depend on more than is known. Return the files read."""
        listed = self._files_read(request.outputs[0]) if request.has_depfile else sorted(read)
        names = [name for name in listed if name not in request.inputs]
        own = (name for name in listed if not is_library(name))
        self.read.update(names)
        with suppress(OSError):  # the depfile names something that is no file
            if not any(map(_DEPENDS_ON_UNLISTED.search, request.command)) and not any(
                self._examine(name).is_unpredictable for name in own
            ):
                self._save(request, names)
                return names
        self.has_all = False
        return names

    def _save(self, request: ObjectRequest, names: Sequence[str]) -> None:
        conditions = {
            "read": {name: self._examine(name).hash for name in names},
            "found": self._lookups(names, request.command),
        }
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for number, name in enumerate(request.outputs):
                member, data = zipfile.ZipInfo(str(number)), (self._root / name).read_bytes()
                archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)
        self._objects.keep(self._full_key(request), conditions, content.getvalue())

    def _full_key(self, request: ObjectRequest) -> str:
        inputs = [file_sha256(self._root / name) for name in request.inputs]
        return hashlib.sha256(ascii((request.key, inputs)).encode()).hexdigest()

    def _files_read(self, output: str) -> list[str]:
        """Read an output's depfile, which has make's syntax."""
        depfile = (self._root / f"{output}.d").read_bytes()
        words = re.findall(
            r"(?:\\.|[^\s\\])+", os.fsdecode(depfile).replace("\\\n", " ").partition(":")[2]
        )
        names = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words)
        return sorted(set(map(self._workspace.portable, names)))

    def _lookups(self, read: Sequence[str], command: Sequence[str]) -> str:
        """Digest which folders hold the headers that were read, or that __has_include asked for.

        A depfile lists only what was found. A new header can hide one, or change __has_include.
        """
        if not read:
            return ""
        flags = re.findall(
            r"\0(?:-I|-isystem|-iquote|-idirafter)\0?([^\0]+)", "\0".join(("", *command))
        )
        beside = (os.path.dirname(n) for n in read if not is_library(n) or self._examine(n).probes)
        named = map(self._workspace.portable, flags)
        folders = sorted({*named, *self._compilers.system_dirs, *beside})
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


def _examine(root: Path, name: str) -> _Input:
    content = (root / name).read_bytes()
    # Resolving a library's aliases too would change the digests of objects that are already stored.
    probes = PROBE.findall(content if is_library(name) else without_probe_aliases(content))
    hidden = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__", b".incbin", b".include ", b".include\\")
    return _Input(
        hashlib.sha256(content).hexdigest(),
        [os.fsdecode(probe) for probe in probes if probe],
        not all(probes) or any(word in content for word in hidden),
    )
