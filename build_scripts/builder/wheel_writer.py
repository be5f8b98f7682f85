"""Adds to a package's own wheel what every wheel gets. Equal contents give equal bytes."""

import base64
import csv
import hashlib
import io
import json
import re
import stat
import time
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from packaging.version import Version

from apex_build.builder.recipe import Module
from apex_build.builder.torch_check import torch_check
from apex_build.builder.verification.elf import relative_rpath
from apex_build.core.record import RECORD_NAME, Record

_FIRST_ZIP_DATE = (1980, 1, 1, 0, 0, 0)
_MAX_ARCHS_IN_NAME = 8
_VERSIONED = re.compile(r"^[^/]*-[^/]*(?=\.(data|dist-info)/)")
_METADATA, _TOP_LEVEL = ".dist-info/METADATA", ".dist-info/top_level.txt"


@dataclass(frozen=True)
class Contents:
    """A wheel in memory. Paths in its versioned folders start with .data/ or .dist-info/."""

    name: str  # as in a file's name
    version: Version
    tags: str  # the rest of that name
    files: dict[str, bytes]
    modes: dict[str, int]

    @classmethod
    def of(cls, wheel: Path) -> "Contents":
        name, version, tags = wheel.stem.split("-", 2)
        with zipfile.ZipFile(wheel) as archive:
            entries = {
                _VERSIONED.sub("", e.filename): e for e in archive.infolist() if not e.is_dir()
            }
            del entries[".dist-info/RECORD"]
            files = {path: archive.read(entry) for path, entry in entries.items()}
        modes = {path: stat.S_IMODE(entry.external_attr >> 16) for path, entry in entries.items()}
        return cls(name, Version(version), tags, files, modes)

    def path_of(self, module: Module) -> str | None:
        """Find a module, which the package's build may have moved or renamed since linking it."""
        if module.file in self.files:
            return module.file
        file = module.file.rpartition("/")[2]
        same = (path for path in self.files if path.rpartition("/")[2] == file)
        stem = re.compile(rf"(.*/)?(lib)?{re.escape(file.partition('.')[0])}(\.[^/]*)?\.(so|pyd)")
        return next(same, None) or next(filter(stem.fullmatch, self.files), None)

    def without(self, modules: Collection[Module]) -> "Contents":
        """Drop modules, also from the names that installers take for the distribution's own."""
        files = {p: data for p, data in self.files.items() if p not in {m.file for m in modules}}
        if modules and (listed := files.get(_TOP_LEVEL)):
            names = {module.name.encode() for module in modules}
            files[_TOP_LEVEL] = b"".join(n + b"\n" for n in listed.split() if n not in names)
        return replace(self, files=files)

    def with_relative_rpaths(self, modules: Iterable[Module]) -> "Contents":
        """Drop this machine's folders from the modules' RPATHs, where CMake puts them."""
        files = filter(None, map(self.path_of, modules))
        return replace(self, files=self.files | {f: relative_rpath(self.files[f]) for f in files})

    def write(self, folder: Path, version: Version) -> Path:
        """Write the wheel under this version."""
        line = f"Version: {version}".encode()
        metadata = re.sub(rb"(?m)^Version: \S+", line, self.files[_METADATA], count=1)
        wheel = folder / f"{self.name}-{version}-{self.tags}.whl"
        write_wheel(
            wheel, f"{self.name}-{version}", {**self.files, _METADATA: metadata}, self.modes
        )
        return wheel


def pack(own: Contents, record: Record, undeclared: Iterable[str], folder: Path) -> Path:
    """Write the wheel into `folder`, with the record, the pin on torch and the check of it.

    `torch==X.Y.*` admits the pre-releases of NGC containers.
    """
    added = [*undeclared, f"torch=={record.target.torch_series}.*"]
    record = replace(record, looked_for=(), found={}, conditions={})
    files = {
        **own.files,
        **torch_check(own.name, own.files, record),
        _METADATA: _with_requirements(own.files[_METADATA], added),
        f".dist-info/{RECORD_NAME}": json.dumps(
            record.to_json(), indent=2, sort_keys=True
        ).encode(),
    }
    listing = _hashes(dict(sorted(files.items())), "") + ascii(sorted(own.modes.items())).encode()
    version = _version(own.version, record, hashlib.sha256(listing).hexdigest())
    return replace(own, files=files).write(folder, version)


def with_public_version(wheel: Path, public: Version, out: Path, *, keep_local: bool) -> Path:
    """Copy a wheel into `out`, with another version and nothing else changed."""
    contents = Contents.of(wheel)
    return contents.write(
        out, Version(f"{public}+{contents.version.local}") if keep_local else public
    )


def _with_requirements(metadata: bytes, requirements: Iterable[str]) -> bytes:
    """Add requirements below the version. A later header may run on over blank lines."""
    lines = "".join(f"Requires-Dist: {each}\n" for each in requirements).encode()
    return re.sub(rb"(?m)^Version: .*\n", lambda line: line[0] + lines, metadata, count=1)


def _version(base: Version, record: Record, digest: str) -> Version:
    """Describe the build in a local version. The package's own version stays in front."""
    revision, target = record.revision, record.target
    origin = [f"s{revision.digest[:8]}"]
    if revision.commit and revision.committed_at is not None:
        day = time.strftime("%Y%m%d", time.gmtime(revision.committed_at))
        origin = [day, f"g{revision.commit[:8]}"]
    origin += ["dirty"] * bool(revision.edited or record.user_patches)
    archs = [f"sm{arch.code}{'ptx' * arch.ptx}" for arch in record.archs]
    if len(archs) > _MAX_ARCHS_IN_NAME:
        archs = [f"{archs[0]}to{archs[-1]}"]
    cuda = f"cu{target.cuda.replace('.', '')}" if target.cuda else "cpu"
    local = [*origin, cuda, f"torch{target.torch_series}", *archs, f"h{digest[:12]}"]
    return Version(f"{base}{'.' if base.local else '+'}{'.'.join(local)}")


def _hashes(files: Mapping[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()


def write_wheel(
    wheel: Path | IO[bytes], name: str, files: Mapping[str, bytes], modes: Mapping[str, int] = {}
) -> None:
    """Write files, named as in Contents, and their RECORD. `name` includes the version."""
    paths = sorted(files, key=lambda path: (path.startswith(".dist-info/"), path))
    full = {path: name * path.startswith((".data/", ".dist-info/")) + path for path in paths}
    entries = {full[path]: (files[path], modes.get(path) or 0o644) for path in paths}
    listing = f"{name}.dist-info/RECORD"
    entries[listing] = _hashes({full[path]: files[path] for path in paths}, listing), 0o644
    # Not through the `wheel` package, whose RECORD entry is stamped with the current time.
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, (data, mode) in entries.items():
            entry = zipfile.ZipInfo(path, _FIRST_ZIP_DATE)
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
