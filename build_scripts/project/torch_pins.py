"""Reads which torch a lock file, requirements file, pyproject.toml or environment.yml asks for."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from apex_build.project.files import ProjectFile, reading
from apex_build.project.requirement import without_options
from apex_build.toolchain.python.torch_release import TorchRelease, torch_release

_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_INDEX = re.compile(r"(?:-i|--(?:extra-)?index-url)[ =]*(\S+)")
_CONDA = re.compile(r"(?:[\w-]+::)?pytorch *(==?| ) *(\d+\.\d+)(\.\d+)?(\.?\*)?([= ].*)?")


@dataclass(frozen=True)
class Pin:
    """The versions of torch that a file admits."""

    file: Path
    versions: SpecifierSet
    index: str | None = None

    @property
    def release(self) -> TorchRelease | None:
        """The one release that it admits, if there is one."""
        exact = r"===?(\d+\.\d+)(\.\*|\.\d+[\w.]*)?(\+[\w.]+)?"
        found = filter(None, (re.fullmatch(exact, str(each)) for each in self.versions))
        if not (best := max(found, key=lambda m: (bool(m[3]), m[2] != ".*"), default=None)):
            return None
        patch = {".*": "", None: ".0"}.get(best[2], best[2])
        version = Version(f"{best[1]}{patch}{best[3] or ''}")
        # An index matters only where it has another build than PyPI's.
        special = torch_release(version, self.index)
        return special if special.variant else torch_release(version)

    def admits(self, version: str) -> bool:
        return self.versions.contains(version, prereleases=True)


@dataclass(frozen=True)
class PinFile:
    path: Path
    pins: tuple[Pin, ...]  # alternatives; none if it leaves torch open
    text: str  # with that of the files it includes
    included: tuple[Path, ...] = ()

    @property
    def is_lock(self) -> bool:
        return self.path.suffix == ".lock"

    @property
    def is_exact(self) -> bool:
        return any(pin.release for pin in self.pins)


def read_files(paths: Iterable[Path], python: str, indexes: Iterable[str] = ()) -> list[PinFile]:
    """Read those that exist. `indexes` are in use beside the ones that the files name."""
    found = []
    for path in filter(Path.is_file, paths):
        with reading(path) as file:
            found.append(_read(file, python, list(indexes)))
    return found


def _read(file: ProjectFile, python: str, indexes: list[str]) -> PinFile:
    path, seen = file.path, [file.path.resolve()]
    if path.suffix == ".lock":
        return PinFile(path, tuple(_locked(file, python)), file.text)
    lines = list(_pyproject_lines(file) if path.suffix == ".toml" else _lines(file, seen))
    versions = SpecifierSet()
    for found in _torches(lines):
        if applies(found.marker, python):
            versions &= found.specifier
    indexes += [os.path.expandvars(m[1]) for m in map(_INDEX.match, lines) if m]
    pins = [Pin(path, versions, index) for index in indexes]
    # The ordinary index counts only if no other one has a build of its own.
    special = [pin for pin in pins if (release := pin.release) and release.index == pin.index]
    pins = special or [Pin(path, versions)]
    return PinFile(path, tuple(pins) if versions else (), "\n".join(lines), tuple(seen[1:]))


def leaves_torch_out(uv: Mapping[str, Any], python: str) -> bool:
    """Tell whether a [tool.uv] table stops uv from installing torch, as for a container's own."""
    overrides = [*_torches(uv.get("override-dependencies", ()))]
    is_overridden = bool(overrides) and not any(applies(r.marker, python) for r in overrides)
    return is_overridden or "torch" in uv.get("exclude-dependencies", ())


def _torches(lines: Iterable[object]) -> Iterator[Requirement]:
    """Yield the lines that require torch."""
    for line in (line for line in map(str, lines) if line.lower().lstrip().startswith("torch")):
        with suppress(InvalidRequirement):
            if (found := Requirement(without_options(line))).name.lower() == "torch":
                yield found


def applies(marker: object, python: str) -> bool:
    """Tell whether a marker may hold here. Which extras are installed is not known."""
    if not marker or "extra" in str(marker):
        return True
    version = python.removesuffix("t")
    return Marker(str(marker)).evaluate(
        {"python_version": version, "python_full_version": f"{version}.0"}
    )


def _locked(file: ProjectFile, python: str) -> Iterator[Pin]:
    for entry in file.locked("torch"):
        # uv's keys, then poetry's, whose markers may be a table by group.
        markers = entry.get("resolution-markers") or entry.get("markers") or ""
        if isinstance(markers, str | dict):
            markers = [markers] if isinstance(markers, str) else markers.values()
        source = entry.get("source", {})
        index = source.get("registry") or source.get("url") or ""
        if (version := entry.get("version")) and any(applies(m, python) for m in markers):
            yield Pin(file.path, SpecifierSet(f"==={version}"), index if "://" in index else None)


def _pyproject_lines(file: ProjectFile) -> Iterator[str]:
    """Yield the dependencies that are always installed, and the indexes, as pip's lines."""
    tables = file.tables()
    uv, poetry = (tables.get("tool", {}).get(name, {}) for name in ("uv", "poetry"))
    yield from tables.get("project", {}).get("dependencies", ())
    yield from uv.get("constraint-dependencies", ())
    entries: list[Any] = [poetry.get("dependencies", {}).get("torch", {})]
    version = entries[0].get("version") if isinstance(entries[0], dict) else entries[0]
    if isinstance(version, str):
        yield f"torch{'==' * version[:1].isdigit()}{version}"
    entries.append(uv.get("sources", {}).get("torch"))
    for index in (*uv.get("index", ()), *poetry.get("source", ())):
        is_explicit = index.get("explicit") or index.get("priority") == "explicit"
        if "url" in index and (not is_explicit or repr(index.get("name")) in repr(entries)):
            yield f"--extra-index-url {index['url']}"


def _lines(file: ProjectFile, seen: list[Path]) -> Iterator[str]:
    """Yield the requirements and options of a file, and of the files that it includes."""
    for _, written in file.requirement_lines():
        line = " ".join(written.split())
        conda = file.path.suffix in (".yml", ".yaml") and _CONDA.fullmatch(line)
        yield f"torch=={conda[2]}{conda[3] or '.*'}" if conda else line
        path = (found := _INCLUDE.match(line)) and (file.path.parent / found[1]).resolve()
        if path and path.is_file() and path not in seen:
            seen.append(path)
            with reading(path) as included:
                yield from _lines(included, seen)
