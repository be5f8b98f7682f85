"""What became of a cell."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from apex_build.core.errors import Finding
from apex_build.pipeline.matrix.cell import Cell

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
class Report:
    cell: Cell
    status: Status
    wheel: Path | None = None
    error: Finding | None = None  # why it failed or was skipped
    compiled: int = 0  # compiler runs

    @classmethod
    def of_error(cls, cell: Cell, error: Finding) -> "Report":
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
