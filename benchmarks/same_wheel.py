"""Compares a wheel of apex-build's with the one that the package's own build gives.

Usage: python benchmarks/same_wheel.py OURS.whl OWN.whl

Files, bytes and modes must be equal, but for the compiled modules' bytes and what apex-build adds
(docs/reference/wheel.md). A Python file that a rule has repaired is listed too.
"""

import json
import re
import sys
import zipfile
from pathlib import Path

_ADDED = re.compile(r"\.dist-info/(RECORD|apex_build\.json)|(.*/_|_\w+_)built_for\.(py|pth)")


def differences(ours: Path, own: Path) -> list[str]:
    (name, version, tags), (own_name, own_version, own_tags) = (
        wheel.stem.split("-", 2) for wheel in (ours, own)
    )
    found = []
    if (name, tags) != (own_name, own_tags) or not re.match(
        rf"{re.escape(own_version)}[.+]", version
    ):
        found.append(f"{ours.name} is not named like {own.name}")
    mine, theirs = _entries(ours), _entries(own)
    record = json.loads(mine[".dist-info/apex_build.json"][0])
    modules = {module["file"] for module in record["modules"]}
    for path in sorted(mine.keys() | theirs.keys()):
        if _ADDED.fullmatch(path):
            continue
        if path not in mine or path not in theirs:
            found.append(f"{path} is only in {(ours if path in mine else own).name}")
            continue
        (data, mode), (own_data, own_mode) = mine[path], theirs[path]
        if path == ".dist-info/METADATA":
            pinned = rf"Version: {re.escape(version)}\nRequires-Dist: torch==\d+\.\d+\.\*\n"
            data, pins = re.subn(pinned.encode(), f"Version: {own_version}\n".encode(), data)
            found += ["torch is not pinned"] * (not pins)
        elif path.endswith("__init__.py"):
            data = data.replace(b"from . import _built_for\n", b"")
        if data != own_data and path not in modules:
            found.append(f"{path} has other bytes")
        if mode != own_mode:
            found.append(f"{path} has mode {mode:o}, not {own_mode:o}")
    if not any(path.endswith("built_for.py") for path in mine):
        found.append("nothing warns under another torch")
    return found


def _entries(wheel: Path) -> dict[str, tuple[bytes, int]]:
    """Return each file's bytes and mode, by its path without the version."""
    prefix = "-".join(wheel.name.split("-")[:2])
    with zipfile.ZipFile(wheel) as archive:
        return {
            entry.filename.removeprefix(prefix): (archive.read(entry), entry.external_attr >> 16)
            for entry in archive.infolist()
        }


if __name__ == "__main__":
    lines = differences(Path(sys.argv[1]), Path(sys.argv[2]))
    print("\n".join(lines) or "They are the same.")
    sys.exit(bool(lines))
