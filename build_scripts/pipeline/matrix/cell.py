"""One build of a matrix, and its outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from apex_build.core.errors import Finding
from apex_build.core.request import Request
from apex_build.core.text import redact
from apex_build.pipeline.matrix.keys import AXES, KEYS, Settings, Value


@dataclass(frozen=True)
class Cell:
    settings: Settings
    base: Request  # what the settings leave open

    def __str__(self) -> str:
        named = (f"{key} {self.shown(key)}" for key in AXES if key in self.settings)
        return ", ".join(named) or "the defaults"

    @property
    def request(self) -> Request:
        fields = {KEYS[key].field: _typed(key, value) for key, value in self.settings.items()}
        return replace(self.base, **fields)

    def shown(self, key: str) -> str:
        """As in an APEX_BUILD_* variable, but without credentials."""
        return ",".join(map(redact, _spell(self.settings.get(key, ()))))

    def options(self) -> Iterator[str]:
        """The settings as a command line."""
        for key, value in self.settings.items():
            if KEYS[key].shape != "switch":
                yield from (f"--{key}={text}" for text in _spell(value))
            elif value:
                yield f"--{key}"

    def to_json(self) -> dict[str, Any]:
        return {key.replace("-", "_"): _redacted(value) for key, value in self.settings.items()}


def distinguishing_keys(cells: Sequence[Cell]) -> list[str]:
    """The axes that are in use, and whatever else tells the cells apart."""
    values = {key: {cell.shown(key) for cell in cells} for key in KEYS}
    return [key for key, seen in values.items() if len(seen) > 1 or (key in AXES and any(seen))]


def _typed(key: str, value: Value) -> Any:
    if KEYS[key].refers_to != "path":
        return value
    return tuple(map(Path, value)) if isinstance(value, tuple) else Path(str(value))


def _spell(value: Value) -> tuple[str, ...]:
    if isinstance(value, tuple):
        return value
    return (str(value).lower() if isinstance(value, bool) else str(value),)


def _redacted(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(redact, value))
    return redact(value) if isinstance(value, str) else value


Status = Literal["pending", "cached", "built", "skipped", "failed"]

# No machine could build these. What only this one cannot do, such as find a compiler, is a failure.
_IMPOSSIBLE = frozenset(
    {
        "arch-unsupported",
        "cpu-torch",
        "cuda-too-old",
        "no-revision-fits",
        "python-too-old",
        "rocm",
        "torch-too-old",
        "torch-unavailable",
    }
)


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    status: Status
    wheel: Path | None = None
    error: Finding | None = None  # why it failed or was skipped
    compiled: int = 0  # compiler runs

    @classmethod
    def of_error(cls, cell: Cell, error: Finding) -> "CellResult":
        return cls(cell, "skipped" if error.id in _IMPOSSIBLE else "failed", error=error.redacted())

    @property
    def remark(self) -> str:
        return self.error.cause.partition("\n")[0] if self.error else str(self.wheel or "")

    def to_json(self) -> dict[str, Any]:
        return {
            **self.cell.to_json(),
            "status": self.status,
            "wheel": self.wheel and str(self.wheel),
            "error": self.error and self.error.to_json(),
            "compiled": self.compiled,
        }
