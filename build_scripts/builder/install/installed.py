"""Finds the installs of a distribution, however they were made, and the files that they list."""

import base64
import csv
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from apex_build.core.files import file_sha256, text_of

_METADATA = re.compile(
    r"(?P<name>.+?)(?:-(?P<version>\d[^-]*?)(?:-py.*)?)?\.(?P<kind>dist-info|egg(-info|-link)?)"
)


@dataclass(frozen=True)
class Install:
    name: str
    kind: str  # the suffix of `path`, or "folder" for a package that no installer knows of
    path: Path  # its metadata, egg or folder
    version: str | None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.name, self.version, f"({self.path})"]))

    @property
    def direct_url(self) -> dict[str, Any]:
        """Where an installer took it from, if not from an index (PEP 610)."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.path / "direct_url.json").read_bytes()))
        return {}

    @property
    def checkout(self) -> Path | None:
        """The folder that it was installed from."""
        from urllib.request import url2pathname

        if self.kind == "egg-link":
            return link_target(self.path, self.path.parent)
        url = self.direct_url.get("url") if "dir_info" in self.direct_url else None
        return Path(url2pathname(urlsplit(url).path)) if url else None

    @property
    def is_editable(self) -> bool:
        return self.kind == "egg-link" or bool(self.direct_url.get("dir_info", {}).get("editable"))


def install_at(path: Path) -> Install | None:
    """Describe an entry of site-packages, if it is a distribution's metadata or egg."""
    if match := _METADATA.fullmatch(path.name):
        return Install(canonicalize_name(match["name"]), match["kind"], path, match["version"])
    return None


def find_installs(name: str, folder: Path) -> list[Install]:
    """Return the installs in `folder` of the distribution with this normalised name."""
    installs = map(install_at, sorted(folder.glob("*.*")))
    return [install for install in installs if install and install.name == name]


def is_complete(install: Install) -> bool:
    """Return whether it has a RECORD, which installers write last, and every file of that."""
    return (install.path / "RECORD").exists() and all(
        file.suffix == ".pyc" or file.exists() for file in listed_paths(install.path)
    )


def link_target(egg_link: Path, site: Path) -> Path:
    first_line = egg_link.read_text(errors="replace").partition("\n")[0]
    return site / first_line.strip()


def read_listing(metadata: Path) -> dict[str, str]:
    """Map each file of RECORD or installed-files.txt, as a path from site-packages, to its hash.

    The paths of scripts, data and headers start with `..`.
    """
    old_style = text_of(metadata / "installed-files.txt").splitlines()
    rows = [[os.path.join(metadata.name, line)] for line in old_style if line]
    rows += filter(None, csv.reader(text_of(metadata / "RECORD").splitlines()))
    return {
        os.path.normpath(row[0]): "".join(row[1:2]) for row in rows if not os.path.isabs(row[0])
    }


def is_outside(name: str) -> bool:
    """Return whether a normalised path from site-packages leads out of it."""
    return name.startswith(os.pardir + os.sep)


def locate(site: Path, name: str) -> Path:
    """Return where a listed file is. Installers compute `..` without following links."""
    return Path(os.path.normpath(site / name))


def listed_paths(metadata: Path) -> list[Path]:
    return [locate(metadata.parent, name) for name in read_listing(metadata)]


def listed_files(metadata: Path) -> dict[Path, str]:
    """Map what a distribution lists in its own folder to its hash, which may be empty.

    A file behind a link to a folder is left out: it lies somewhere else.
    """
    folder, real = metadata.parent, metadata.parent.resolve()
    listing = read_listing(metadata)
    files = {folder / name: listing[name] for name in listing if not is_outside(name)}
    # `setup.py install` lists no files, only the names of its top-level modules.
    files = dict.fromkeys(compiled_modules(folder, top_level_names(metadata)), "") | files
    parents = {path.parent for path in files}
    direct = {p for p in parents if p.resolve() == real / p.relative_to(folder)}
    return {path: digest for path, digest in files.items() if path.parent in direct}


def top_level_names(metadata: Path) -> list[str]:
    return [
        name for name in text_of(metadata / "top_level.txt").splitlines() if name.isidentifier()
    ]


def import_path(file: Path, site: Path) -> tuple[str, ...]:
    """Return the parts of a path in `site`, without a module's suffix: ("pkg", "_C")."""
    *folders, name = file.parts[len(site.parts) :]
    return (*folders, name.partition(".")[0] if name.endswith((".py", ".so", ".pyd")) else name)


def compiled_modules(folder: Path, names: Iterable[str]) -> list[Path]:
    wanted, files = set(names), (*folder.glob("*.so"), *folder.glob("*.pyd"))
    return [file for file in files if file.name.partition(".")[0] in wanted]


def record_hash(file: Path) -> str:
    """Return a file's hash as a RECORD spells it."""
    digest = bytes.fromhex(file_sha256(file))
    return f"sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"
