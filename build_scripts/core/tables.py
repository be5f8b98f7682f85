"""Reads TOML: the tables in data/, for what no tool on the machine can be asked."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

__all__ = ["DATA", "SAMPLE", "table", "tomllib"]

DATA = Path(__file__).parents[1] / "resources"
SAMPLE = DATA / "sample"


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))
