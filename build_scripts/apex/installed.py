"""Find every apex in an environment, however it was installed."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast, get_args

from apex_build.apex.tree import is_pypi_apex

_METADATA = re.compile(r"apex(?:-(?P<version>\d[^-]*?)(?:-py.*)?)?\.(?P<kind>dist-info|egg[\w-]*)")

Kind = Literal["dist-info", "egg-info", "egg", "egg-link", "folder"]


@dataclass(frozen=True)
class Install:
    kind: Kind  # "folder": a package that no installer knows of
    path: Path  # its metadata, egg or folder
    version: str | None
    package: Path | None  # the `apex` folder that it imports from

    @property
    def is_pypi(self) -> bool:
        return is_pypi_apex(self.package, self.version)

    def __str__(self) -> str:
        what = "PyPI's unrelated apex" if self.is_pypi else "apex"
        return " ".join(filter(None, [what, self.version, f"({self.path})"]))


def find_installs(folders: Iterable[Path]) -> tuple[Install, ...]:
    """Return the installs in `folders`, such as an interpreter's search path, in their order."""
    return tuple(install for folder in dict.fromkeys(folders) for install in _installs_in(folder))


def _installs_in(folder: Path) -> Iterator[Install]:
    claimed = folder.suffix == ".egg"  # it is on the path, and is reported from its parent
    for path in sorted(folder.glob("apex*")):
        match = _METADATA.fullmatch(path.name)
        if match and match["kind"] in get_args(Kind):
            install = _describe(path, cast(Kind, match["kind"]), match["version"])
            claimed |= install.package == folder / "apex"
            yield install
    if not claimed and (package := folder / "apex").is_dir():
        yield Install("folder", package, None, package)


def _describe(path: Path, kind: Kind, version: str | None) -> Install:
    root = link_target(path) if kind == "egg-link" else path if kind == "egg" else path.parent
    package = root / "apex" if (root / "apex").is_dir() else None
    return Install(kind, path, version, package)


def link_target(egg_link: Path) -> Path:
    first_line = egg_link.read_text(errors="replace").partition("\n")[0]
    return egg_link.parent / first_line.strip()


def files_of(install: Install) -> list[Path]:
    """Return an install's files within its own folder, so never those of a user's checkout."""
    folder = install.path.parent.resolve()
    listed, foreign = _listed(install), _foreign_modules(folder)
    inside = [p for p in listed if folder in p.parents and not p.is_dir() and p not in foreign]
    owns_package = install.kind in ("dist-info", "egg-info") and install.package
    return [*inside, *([folder / "apex"] if owns_package else []), install.path]


def loose_modules(folder: Path, names: Iterable[str]) -> list[Path]:
    """Return the compiled modules of these names that no distribution in `folder` lists."""
    folder = folder.resolve()
    ours = {path for install in _installs_in(folder) for path in _listed(install)}
    unlisted = {*_compiled(folder, names)} - ours
    # Usually there are none, which saves reading the RECORD of every other package.
    return sorted(unlisted - _foreign_modules(folder)) if unlisted else []


def _listed(install: Install) -> Iterator[Path]:
    metadata, folder = install.path, install.path.parent
    paths = (
        *(folder / row[0] for row in csv.reader(_lines(metadata / "RECORD")) if row),
        *(metadata / line for line in _lines(metadata / "installed-files.txt") if line),
        # `setup.py install` lists no files, only the names of its top-level modules.
        *_compiled(folder, _lines(metadata / "top_level.txt")),
    )
    return (path.parent.resolve() / path.name for path in paths)


def _foreign_modules(folder: Path) -> set[Path]:
    """Return the compiled modules directly in `folder` that another distribution claims."""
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
