"""Find every apex in an environment, however it was installed."""

import base64
import csv
import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast, get_args

from apex_build.core.files import file_sha256
from apex_build.packages.apex.tree import is_pypi_apex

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


def is_complete(install: Install) -> bool:
    """Return whether it has a RECORD, which installers write last, and every file of that."""
    files = (install.path.parent / name for name in read_listing(install.path))
    return (install.path / "RECORD").exists() and all(
        file.suffix == ".pyc" or file.exists() for file in files
    )


def _describe(path: Path, kind: Kind, version: str | None) -> Install:
    site = path.parent
    root = link_target(path, site) if kind == "egg-link" else path if kind == "egg" else site
    package = root / "apex" if (root / "apex").is_dir() else None
    return Install(kind, path, version, package)


def link_target(egg_link: Path, site: Path) -> Path:
    first_line = egg_link.read_text(errors="replace").partition("\n")[0]
    return site / first_line.strip()


def files_of(install: Install, foreign: Container[Path] = ()) -> list[Path]:
    """Return an install's metadata, package and other files, but never a linked checkout."""
    folder, metadata = install.path.parent, install.path
    package = [folder / "apex"] if install.package == folder / "apex" else []
    rest = [
        path
        for path in listed_files(metadata)
        if not (path in foreign or path.is_dir() or {*package, metadata} & {*path.parents})
    ]
    return list(dict.fromkeys([metadata, *package, *rest]))


def loose_modules(folder: Path, names: Iterable[str]) -> list[Path]:
    """Return the compiled modules of these names that no distribution in `folder` lists."""
    ours = {path for install in _installs_in(folder) for path in listed_files(install.path)}
    unlisted = {*_compiled(folder, names)} - ours
    # Usually there are none, which saves reading the RECORD of every other package.
    return sorted(unlisted - foreign_files(folder).keys()) if unlisted else []


def listed_files(metadata: Path) -> dict[Path, str]:
    """Map what a distribution lists in its own folder to its hash, which may be empty.

    A file behind a link to a folder is left out: it lies somewhere else.
    """
    folder, real = metadata.parent, metadata.parent.resolve()
    files = {folder / name: digest for name, digest in read_listing(metadata).items()}
    # `setup.py install` lists no files, only the names of its top-level modules.
    files = dict.fromkeys(_compiled(folder, _lines(metadata / "top_level.txt")), "") | files
    parents = {path.parent for path in files}
    direct = {p for p in parents if p.resolve() == real / p.relative_to(folder)}
    return {path: digest for path, digest in files.items() if path.parent in direct}


def read_listing(metadata: Path, name: str | None = None) -> dict[str, str]:
    """Map each file of RECORD or installed-files.txt, as a path from site-packages, to its hash.

    `name` is what the metadata folder is called in site-packages.
    """
    old_style = _lines(metadata / "installed-files.txt")
    rows = [[f"{name or metadata.name}/{line}"] for line in old_style if line]
    rows += filter(None, csv.reader(_lines(metadata / "RECORD")))
    files = {os.path.normpath(row[0]): "".join(row[1:2]) for row in rows}
    return {f: digest for f, digest in files.items() if f[:2] != ".." and not os.path.isabs(f)}


def record_hash(file: Path) -> str:
    """Return a file's hash as a RECORD spells it."""
    digest = bytes.fromhex(file_sha256(file))
    return f"sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


def foreign_files(folder: Path) -> dict[Path, Path]:
    """Map each file that a distribution other than apex claims in `folder` to its metadata."""
    claims: dict[Path, Path] = {}
    compiled = [*folder.glob("*.so"), *folder.glob("*.pyd")]
    for metadata in sorted(folder.glob("*.*-info")):
        if not _METADATA.fullmatch(metadata.name):
            names = _lines(metadata / "top_level.txt")
            files = [*read_listing(metadata)] or [*names, *(f"{name}.py" for name in names)]
            paths = [folder / file for file in files]
            paths += (module for module in compiled if module.name.partition(".")[0] in names)
            claims |= dict.fromkeys(paths, metadata)
    return claims


def _compiled(folder: Path, names: Iterable[str]) -> list[Path]:
    wanted, files = set(names), (*folder.glob("*.so"), *folder.glob("*.pyd"))
    return [file for file in files if file.name.partition(".")[0] in wanted]


def _lines(file: Path) -> list[str]:
    return file.read_text(errors="replace").splitlines() if file.is_file() else []
