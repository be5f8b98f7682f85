"""Digests of the code of apex-build that decides what goes into a wheel.

The files are read, not imported: some take long to load, and a cache hit needs the digests too.
"""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# These cannot change a wheel. Every other file counts, so a new one is never missed.
_ELSEWHERE = {
    *("cache", "cli", "dependency", "diagnose", "install", "matrix", "project", "sample"),
    *("__pycache__", "patcher", "patches", "version.py"),
}
RULES = ("patcher", "patches")


@cache
def rules_digest() -> str:
    return _digest(map(folder_of, RULES))


@cache
def builder_digest() -> str:
    return _digest([Path(__file__).parents[1]])


def folder_of(package: str) -> Path:
    """Find a package of the installed tool. In a checkout, those of RULES lie beside the rest."""
    spec = find_spec(f"apex_build.{package}")
    assert spec and spec.origin
    return Path(spec.origin).parent


def _digest(tops: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for top in tops:
        for folder, folders, files in os.walk(top, followlinks=True):
            folders[:] = sorted(set(folders) - _ELSEWHERE)
            for name in sorted(n for n in set(files) - _ELSEWHERE if n.endswith((".py", ".toml"))):
                digest.update(name.encode() + Path(folder, name).read_bytes())
    return digest.hexdigest()
