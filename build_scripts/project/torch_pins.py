"""Reads which torch a lock file, requirements file, pyproject.toml or environment.yml asks for."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from apex_build.core.errors import InputError
from apex_build.core.text import encoding_of
from apex_build.pipeline.matrix import document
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


def read_files(files: Iterable[Path], python: str, indexes: Iterable[str] = ()) -> list[PinFile]:
    """Read those that exist. `indexes` are in use beside the ones that the files name."""
    return [_read(file, python, list(indexes)) for file in files if file.is_file()]


def _read(file: Path, python: str, indexes: list[str]) -> PinFile:
    seen = [file.resolve()]
    try:
        if file.suffix == ".lock":
            return PinFile(file, tuple(_locked(file, python)), _text(file))
        lines = list(_pyproject_lines(file) if file.suffix == ".toml" else _lines(file, seen))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"The dependencies in {file} cannot be read: {error}."
        raise InputError("settings-invalid", cause, "Correct that file.") from None
    versions = SpecifierSet()
    for line in lines:
        with suppress(InvalidRequirement):
            found = Requirement(line.partition(" --")[0])
            if found.name.lower() == "torch" and _applies(found.marker, python):
                versions &= found.specifier
    indexes += [os.path.expandvars(m[1]) for m in map(_INDEX.match, lines) if m]
    pins = [Pin(file, versions, index) for index in indexes]
    # The ordinary index counts only if no other one has a build of its own.
    special = [pin for pin in pins if (release := pin.release) and release.index == pin.index]
    pins = special or [Pin(file, versions)]
    return PinFile(file, tuple(pins) if versions else (), "\n".join(lines), tuple(seen[1:]))


def _applies(marker: object, python: str) -> bool:
    """Tell whether a marker may hold here. Which extras are installed is not known."""
    if not marker or "extra" in str(marker):
        return True
    version = python.removesuffix("t")
    return Marker(str(marker)).evaluate(
        {"python_version": version, "python_full_version": f"{version}.0"}
    )


def _locked(file: Path, python: str) -> Iterator[Pin]:
    for package in document.load(file, max_bytes=2**26).get("package", ()):
        if package.get("name") == "torch" and (version := package.get("version")):
            # uv's keys, then poetry's, whose markers may be a table by group.
            markers = package.get("resolution-markers") or package.get("markers") or ""
            if isinstance(markers, str | dict):
                markers = [markers] if isinstance(markers, str) else markers.values()
            source = package.get("source", {})
            index = source.get("registry") or source.get("url") or ""
            if any(_applies(marker, python) for marker in markers):
                yield Pin(file, SpecifierSet(f"==={version}"), index if "://" in index else None)


def _pyproject_lines(file: Path) -> Iterator[str]:
    """Yield a project's dependencies and indexes as the lines of a requirements file."""
    tables = document.load(file)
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


def _lines(file: Path, seen: list[Path]) -> Iterator[str]:
    """Yield the requirements and options of a requirements file or an environment.yml."""
    for text in re.sub(r"\\\r?\n", " ", _text(file)).splitlines():
        line = re.sub(r"(^|\s)#.*", "", text).strip()
        if file.suffix in (".yml", ".yaml"):
            line = line.removeprefix("- ").strip().strip("\"'")
            if conda := _CONDA.fullmatch(line):
                line = f"torch=={conda[2]}{conda[3] or '.*'}"
        yield line
        included = (found := _INCLUDE.match(line)) and (file.parent / found[1]).resolve()
        if included and included.is_file() and included not in seen:
            seen.append(included)
            yield from _lines(included, seen)


def _text(file: Path) -> str:
    data = file.read_bytes()
    return data.decode(encoding_of(data), "replace")
