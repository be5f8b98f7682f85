"""Reads TOML: the tables in resources/, for facts that no tool on the machine can tell."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["SAMPLE", "SCRIPTS", "table", "tomllib"]

_RESOURCES = Path(__file__).parents[1] / "resources"
SAMPLE = _RESOURCES / "sample"
SCRIPTS = _RESOURCES / "scripts"


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads((_RESOURCES / f"{name}.toml").read_text(encoding="utf-8"))
