"""Keeps compiled objects, so that nothing is compiled twice.

A job's key names a folder. In it, each object stands beside a manifest of every header that the
compiler read, with its hash. Paths and times play no part.
"""

import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from apex_build.builder.engines.fast.commands import HERE, Job
from apex_build.builder.engines.fast.units import CompileMode
from apex_build.builder.workspace import Workspace
from apex_build.core import home
from apex_build.core.errors import InputError
from apex_build.core.files import atomic_write

DEFAULT_LIMIT_GB = 5.0


def size_limit() -> int:
    text = os.environ.get("APEX_BUILD_OBJECTS_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        cause = f"APEX_BUILD_OBJECTS_GB is {text!r}, which is no number."
        raise InputError(
            "usage", cause, "Set it to the gigabytes that objects may take, such as 5."
        )
    return int(float(text) * 1e9)


class ObjectStore:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = home.area("objects")
        self._limit = size_limit()
        self._hash_of = cache(lambda name: _hash(workspace.root / name))

    def restore(self, job: Job) -> bool:
        destination = self._workspace.root / job.unit.object
        for manifest in (self._folder / job.key).glob("*.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):  # damaged, or being pruned
                entry = json.loads(manifest.read_bytes())
                if all(self._hash_of(name) == known for name, known in entry["read"]):
                    shutil.copyfile(manifest.with_suffix(".o"), destination)
                    if _hash(destination) == entry["object"]:
                        home.mark_used(manifest.parent)
                        return True
        return False

    def keep(self, job: Job) -> None:
        """A full or read-only store costs time later, and nothing now."""
        built = self._workspace.root / job.unit.object
        with suppress(OSError):
            names = sorted(set(map(self._portable, _dependencies(Path(f"{built}.d")))))
            read = [(name, self._hash_of(name)) for name in names]
            stem = self._folder / job.key / hashlib.sha256(ascii(read).encode()).hexdigest()[:16]
            with atomic_write(stem.with_suffix(".o")) as partial:
                shutil.copyfile(built, partial)
            with atomic_write(stem.with_suffix(".json")) as partial:
                partial.write_text(json.dumps({"object": _hash(built), "read": read}))

    def load_mode(self, file_key: str) -> CompileMode | None:
        with suppress(OSError, KeyError, ValueError):
            return CompileMode[(self._folder / f"{file_key}.form").read_text()]
        return None

    def save_mode(self, file_key: str, mode: CompileMode) -> None:
        with suppress(OSError), atomic_write(self._folder / f"{file_key}.form") as partial:
            partial.write_text(mode.name)

    def trim(self) -> None:
        """Drop the least recently used objects that do not fit the limit."""
        room = self._limit
        with suppress(OSError):
            for item in sorted(home.items(["objects"]), key=lambda item: -item.used_at):
                room -= item.size
                if room < 0:
                    home.remove(item)

    def _portable(self, name: str) -> str:
        """A header's path through the workspace's links, which the next build will have too."""
        name = self._workspace.relative(name).removeprefix(f"{HERE}/")
        if not os.path.isabs(name):
            return name
        real = Path(name).resolve()
        holder = next((folder for folder in real.parents if folder in self._workspace.links), None)
        linked = self._workspace.links[holder] / real.relative_to(holder) if holder else real
        return self._workspace.relative(str(linked))


def _dependencies(depfile: Path) -> list[str]:
    """Read make's syntax, as gcc and nvcc write it."""
    text = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition(":")[2]
    words = re.findall(r"(?:\\.|[^\s\\])+", text)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
