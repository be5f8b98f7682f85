"""Finds every apex in an environment, however it got there."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_METADATA = re.compile(r"apex(?:-(?P<version>\d[^-]*?)(?:-py.*)?)?\.(?P<kind>dist-info|egg[\w-]*)")
_PYRAMID_FILES = ("views.py", "forms.py")

Kind = Literal["dist-info", "egg-info", "egg", "egg-link", "folder"]


@dataclass(frozen=True)
class Install:
    kind: Kind  # "folder": a package that no installer knows of
    path: Path  # its metadata, egg or folder
    version: str | None
    package: Path | None  # the `apex` folder that it imports from
    pyramid: bool  # PyPI's unrelated `apex`

    def __str__(self) -> str:
        what = "PyPI's unrelated apex" if self.pyramid else "apex"
        return " ".join(filter(None, [what, self.version, f"({self.path})"]))


def find_installs(folders: Iterable[Path]) -> tuple[Install, ...]:
    """Look in `folders`, such as an interpreter's search path, in their order."""
    return tuple(install for folder in dict.fromkeys(folders) for install in _installs_in(folder))


def _installs_in(folder: Path) -> Iterator[Install]:
    claimed = folder.suffix == ".egg"  # it is on the path, and is reported from its parent
    for path in sorted(folder.glob("apex*")):
        match = _METADATA.fullmatch(path.name)
        if match and (install := _describe(path, match["kind"], match["version"])):
            claimed |= install.package == folder / "apex"
            yield install
    if not claimed and (package := folder / "apex").is_dir():
        yield Install("folder", package, None, package, _is_pyramid(package))


def _describe(path: Path, suffix: str, version: str | None) -> Install | None:
    kinds: dict[str, tuple[Kind, Path]] = {
        "dist-info": ("dist-info", path.parent),
        "egg-info": ("egg-info", path.parent),
        "egg": ("egg", path),
        "egg-link": ("egg-link", link_target(path) if suffix == "egg-link" else path),
    }
    if suffix not in kinds:
        return None
    kind, root = kinds[suffix]
    package = root / "apex" if (root / "apex").is_dir() else None
    pyramid = (version or "").startswith("0.9.") or (not version and _is_pyramid(package))
    return Install(kind, path, version, package, pyramid)


def link_target(egg_link: Path) -> Path:
    first_line = egg_link.read_text(errors="replace").partition("\n")[0]
    return egg_link.parent / first_line.strip()


def _is_pyramid(package: Path | None) -> bool:
    return package is not None and all((package / name).exists() for name in _PYRAMID_FILES)


def files_of(install: Install) -> list[Path]:
    """What belongs to an install, as far as it lies in the same folder. Never a user's checkout."""
    folder = install.path.parent.resolve()
    listed, foreign = _listed_in_place(install), _foreign_modules(folder)
    inside = [p for p in listed if folder in p.parents and not p.is_dir() and p not in foreign]
    owns_package = install.kind in ("dist-info", "egg-info") and install.package
    return [*inside, *([folder / "apex"] if owns_package else []), install.path]


def loose_modules(folder: Path, names: Iterable[str]) -> list[Path]:
    """The compiled modules of these names that no distribution in `folder` lists."""
    folder = folder.resolve()
    ours = {path for install in _installs_in(folder) for path in _listed_in_place(install)}
    unlisted = {*_compiled(folder, names)} - ours
    # Mostly there are none, and asking the others means reading every RECORD, on each rank in turn.
    return sorted(unlisted - _foreign_modules(folder)) if unlisted else []


def _listed_in_place(install: Install) -> Iterator[Path]:
    return (path.parent.resolve() / path.name for path in _listed(install))


def _listed(install: Install) -> Iterator[Path]:
    metadata, folder = install.path, install.path.parent
    yield from (folder / row[0] for row in csv.reader(_lines(metadata / "RECORD")) if row)
    yield from (metadata / line for line in _lines(metadata / "installed-files.txt") if line)
    # `setup.py install` lists no files, only the names of its top-level modules.
    yield from _compiled(folder, _lines(metadata / "top_level.txt"))


def _foreign_modules(folder: Path) -> set[Path]:
    """The compiled modules directly in `folder` that a distribution other than apex claims."""
    names = {
        line.removeprefix("../").partition(".")[0]
        for metadata in folder.glob("*.*-info")
        if not _METADATA.fullmatch(metadata.name)
        for listing in ("RECORD", "installed-files.txt", "top_level.txt")
        for line in _lines(metadata / listing)
    }
    return {*_compiled(folder, names)}


def _compiled(folder: Path, names: Iterable[str]) -> list[Path]:
    wanted, files = set(names), (*folder.glob("*.so"), *folder.glob("*.pyd"))
    return [file for file in files if file.name.partition(".")[0] in wanted]


def _lines(file: Path) -> list[str]:
    return file.read_text(errors="replace").splitlines() if file.is_file() else []
