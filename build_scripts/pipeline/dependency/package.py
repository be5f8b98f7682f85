"""The files of the package that `init` writes, and reading them back."""

import glob
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from apex_build.core.errors import InputError
from apex_build.core.tables import SCRIPTS
from apex_build.pipeline.matrix import schema
from apex_build.pipeline.matrix.cell import Cell, Settings
from apex_build.pipeline.options import OPTIONS
from apex_build.project.files import SETTINGS_FILE, reading
from apex_build.project.needs import Wanted
from apex_build.project.torch_pins import Pin, PinFile

_PYPROJECT = """\
# Installing this package installs a compiled {name}. Written by `apex-build init`.
# A build's progress is in ~/.cache/apex-build/logs/installing-{name}.log by default.
[build-system]
requires = ["pip>=22.3", "uv; python_version < '3.10'"]
build-backend = "backend"
backend-path = ["."]

[project]
name = "{name}"
version = "{version}"
requires-python = ">=3.8"
dependencies = {dependencies}

[tool.apex-build]
# The wheel is built for the torch that these files pin.
torch-from = {torch_from}

[tool.uv]
# uv asks for a new wheel when one of these changes.
cache-keys = [
{cache_keys}
]
"""
_SETTINGS = """\
# Options of apex-build, with paths from this folder. APEX_BUILD_* variables override them.
version = {version}

[defaults]
{settings}
"""
# The options whose variables count. The installer decides the others.
OVERRIDABLE = [
    name
    for name in OPTIONS
    if name not in ("package", "python", "torch", "project", "out", "install", "dry_run", "shard")
]
# uv writes the values that it watches into site-packages, and these may hold a secret.
_UNWATCHED: tuple[str, ...] = ("source", "cache", "torch_index", "env", "setup_args")
# Any wheel serves whatever these say, so a `uv run` without them must not ask for another.
_UNWATCHED += ("jobs", "offline", "cache_only", "toolchain")


def toml(value: object) -> str:
    """Write a string, number, boolean or list of them, which TOML spells as JSON does."""
    return json.dumps(value, ensure_ascii=False)


def cache_key(kind: str, name: str) -> str:
    return f"{{ {kind} = {toml(name)} }},"


def folder_key(path: Path, package: Path, project: Path) -> str:
    """Return the key by which uv notices that a folder was replaced, as torch's is by another."""
    name = os.path.relpath(path, package) if path.is_relative_to(project) else path
    return cache_key("dir", Path(name).as_posix())


def render(
    name: str,
    version: str,
    settings: Settings,
    dependencies: Sequence[str],
    torch_from: Sequence[str],
    cache_keys: Sequence[str],
) -> dict[str, bytes]:
    """Return the package's files by name, except those that name the tool."""
    variables = [OPTIONS[name].variable for name in OVERRIDABLE if name not in _UNWATCHED]
    keys = [cache_key("file", name) for name in ("*.toml", "tool.txt")]
    keys += [*cache_keys, *(cache_key("env", name) for name in variables)]
    texts = {
        "pyproject.toml": _PYPROJECT.format(
            name=name,
            version=version,
            dependencies=toml(dependencies),
            torch_from=toml(torch_from),
            cache_keys="\n".join(f"    {key}" for key in dict.fromkeys(keys)),
        ),
        SETTINGS_FILE: _SETTINGS.format(
            version=schema.VERSION,
            settings="\n".join(f"{key} = {toml(value)}" for key, value in settings.items()),
        ),
        "backend.py": (SCRIPTS / "backend.py").read_text(encoding="utf-8"),
        ".gitignore": "__pycache__/\n!*.whl\n!*.txt\n",
    }
    return {name: text.encode() for name, text in texts.items()}


@dataclass(frozen=True)
class StubPackage:
    """The package that `init` writes. It has no code, and stands for the wheel."""

    file: Path  # its pyproject.toml
    name: str
    version: Version
    dependencies: tuple[Requirement, ...]
    torch_from: tuple[Path, ...]
    options: Mapping[str, Any]  # not yet parsed, by field of Request
    watched: tuple[str, ...]  # the patterns and folders of uv's cache-keys

    @property
    def own_pins(self) -> PinFile:
        torches = (each for each in self.dependencies if each.name == "torch" and each.specifier)
        return PinFile(self.file, tuple(Pin(self.file, each.specifier) for each in torches), "")

    @property
    def has_uv_lock(self) -> bool:
        return any(file.name == "uv.lock" and file.exists() for file in self.torch_from)

    def is_named_in(self, text: str) -> bool:
        folder = re.escape(self.file.parent.name)
        return bool(re.search(f"{Wanted(self.name).pattern}|/{folder}", text))

    def watches(self, file: Path) -> bool:
        """Tell whether uv asks for a new wheel when this file or folder changes."""
        folder = self.file.parent
        found = (glob.iglob(each, root_dir=folder, recursive=True) for each in self.watched)
        return any(file.samefile(folder / name) for names in found for name in names)


def _pattern(key: Any) -> str:
    """Return a glob pattern for what an entry of cache-keys watches."""
    return key if isinstance(key, str) else key.get("file") or glob.escape(key.get("dir", ""))


def read(folder: Path) -> StubPackage:
    file, matrix = folder / "pyproject.toml", schema.read(folder / SETTINGS_FILE)
    if matrix.axes or matrix.include or matrix.exclude:
        cause = f"{matrix.file} describes several builds, and an installer takes one wheel."
        raise schema.invalid(cause, "Keep only [defaults].")
    if torch := matrix.defaults.get("torch"):
        cause = f"{matrix.file} names a torch, but installers do not read that file."
        raise schema.invalid(cause, f'Write "torch=={torch}" in the dependencies of {file}.')
    with reading(file) as opened:
        tables = opened.tables()
    try:
        names = tables.get("tool", {}).get("apex-build", {}).get("torch-from", [])
        keys = tables.get("tool", {}).get("uv", {}).get("cache-keys", [])
        return StubPackage(
            file,
            tables["project"]["name"],
            Version(tables["project"]["version"]),
            tuple(map(Requirement, tables["project"]["dependencies"])),
            tuple(
                Path(os.path.normpath(folder / name))
                for name in ([names] if isinstance(names, str) else names)
            ),
            Cell(matrix.defaults, {}).values,
            tuple(map(_pattern, keys)),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"{file} lacks a version, dependencies or torch-from that can be read: {error}."
        fix = "Correct it, or delete its folder and run `apex-build init` again."
        raise InputError("settings-invalid", cause, fix) from None
