"""A cell, which is one build of a matrix, and its result."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Literal

from apex_build.core.errors import Finding
from apex_build.core.events import ignore, listening
from apex_build.core.lists import join_list
from apex_build.core.secrets import is_plain
from apex_build.core.text import redact
from apex_build.core.toolchain import SETUP_ARGUMENTS
from apex_build.packages.extensions import WITHOUT_CUDA
from apex_build.pipeline.options import OPTIONS, Request

Value = str | int | bool | tuple[str, ...]
Settings = dict[str, Value]  # by key of a matrix file

AXES = ("python", "torch", "package", "ref", "arch", "ext")
_FIELDS = {option.key: name for name, option in OPTIONS.items() if option.in_matrix}
KEYS = {key: OPTIONS[_FIELDS[key]] for key in (*AXES, *_FIELDS)}


@dataclass(frozen=True)
class Cell:
    settings: Settings
    base: Mapping[str, Any]  # the options from flags and variables, which the settings override
    place: str = ""  # where a search has found its package

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Cell":
        """Make settings of all options that can be, so that a job is given them."""

        def setting(key: str, value: Any) -> Value:
            if not isinstance(value, list | tuple):
                return value if isinstance(value, int) else str(value)
            texts = tuple(map(str, value))
            return texts if KEYS[key].kind == "repeated" else ",".join(texts) or "none"

        given = ((key, values.get(name)) for key, name in _FIELDS.items())
        return cls({key: setting(key, value) for key, value in given if value is not None}, values)

    def __str__(self) -> str:
        named = (f"{key} {self.shown(key)}" for key in AXES if key in self.settings)
        return ", ".join(named) or "the defaults"

    @cached_property
    def values(self) -> dict[str, Any]:
        """Return all its options, not yet parsed, by field of Request."""
        return {**self.base, **{_FIELDS[key]: value for key, value in self.settings.items()}}

    @cached_property
    def request(self) -> Request:
        with listening(ignore):
            return Request.parse(self.values).with_variables()

    def shown(self, key: str) -> str:
        """Format a setting as in an APEX_BUILD_* variable, without secrets."""
        values = _as_strings(_public(key, self.settings.get(key, ())))
        return join_list(values) if KEYS[key].kind == "repeated" else "".join(values)

    def variables(self) -> dict[str, str]:
        """Return the settings as APEX_BUILD_* variables, with their secrets."""
        return {
            KEYS[key].variable: json.dumps(texts) if KEYS[key].kind == "repeated" else texts[0]
            for key, value in self.settings.items()
            if (texts := _as_strings(value))
        }

    def to_json(self) -> dict[str, Any]:
        return {key.replace("-", "_"): _public(key, value) for key, value in self.settings.items()}


def distinguishing_keys(cells: Sequence[Cell]) -> list[str]:
    """Return the axes in use, and any other keys in which the cells differ."""
    values = {key: {cell.shown(key) for cell in cells} for key in KEYS}
    return [key for key, seen in values.items() if len(seen) > 1 or (key in AXES and any(seen))]


def kernel_compilers(cells: Sequence[Cell]) -> list[bool]:
    """Tell which cells should start first. The others find all their kernels compiled by those."""

    def kernels(cell: Cell) -> set[tuple[str, ...]]:
        same = (cell.shown(key) for key in KEYS if key not in ("python", "arch", "ext", "out"))
        archs, extensions = (re.split(r"[;,\s]+", cell.shown(key)) for key in ("arch", "ext"))
        return set(product(["\0".join(same)], archs, {*extensions} - {"none", WITHOUT_CUDA}))

    covered, first = set[tuple[str, ...]](), [False] * len(cells)
    for index in sorted(range(len(cells)), key=lambda index: -len(kernels(cells[index]))):
        own = kernels(cells[index])
        first[index] = not (own and own <= covered)
        covered |= own
    return first


def _as_strings(value: Value) -> tuple[str, ...]:
    if isinstance(value, tuple):
        return value
    return (str(value).lower() if isinstance(value, bool) else str(value),)


def _public(key: str, value: Value) -> Value:
    """Drop the logins of URLs, and the values of variables unless they are plain."""
    if isinstance(value, tuple):
        return tuple(str(_public(key, each)) for each in value)
    if key == "env":
        name, _, text = str(value).partition("=")
        return value if is_plain(name, text) else name
    if key == "setup-arg" and not is_plain("", str(value)):
        return f"${{{SETUP_ARGUMENTS}}}"
    return redact(value) if isinstance(value, str) else value


Status = Literal["pending", "cached", "built", "skipped", "failed", "optional"]

# Errors that would occur on any machine skip a cell. Others, such as a missing compiler, fail it.
_IMPOSSIBLE = {
    "arch-unsupported",
    "cpu-torch",
    "cuda-too-old",
    "no-revision-fits",
    "python-too-old",
    "rocm",
    "torch-too-old",
    "torch-unavailable",
}


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    status: Status
    wheel: Path | None = None
    error: Finding | None = None  # why it failed or was skipped
    compiled: int = 0  # compiler runs
    estimated_seconds: int | None = None  # from a dry run
    note: str = ""  # shown where there is neither a wheel nor an error

    @classmethod
    def of_error(cls, cell: Cell, error: Finding) -> "CellResult":
        return cls(cell, "skipped" if error.id in _IMPOSSIBLE else "failed", error=error)

    @property
    def detail(self) -> str:
        return self.error.cause.partition("\n")[0] if self.error else str(self.wheel or self.note)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.cell.to_json(),
            **({"found_in": self.cell.place, "note": self.note} if self.cell.place else {}),
            "status": self.status,
            "wheel": self.wheel and str(self.wheel),
            "error": self.error and self.error.to_json(),
            "compiled": self.compiled,
            "estimated_seconds": self.estimated_seconds,
        }
