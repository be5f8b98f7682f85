"""What `build` and `verify` return."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from apex_build.core.record import AppliedRule, Check


@dataclass(frozen=True)
class BuildResult:
    """After a dry run, `wheel` is None and the rest is what was known by then."""

    wheel: Path | None
    cache: Literal["hit", "miss"]
    arch: tuple[str, ...]
    arch_source: str | None
    ref: str | None
    commit: str | None
    ext: tuple[str, ...]
    python: str
    torch: str
    engine: str | None = None
    compiled: int = 0  # compiler runs
    left_out: dict[str, str] = field(default_factory=dict)
    patches: tuple[AppliedRule, ...] = ()
    checks: tuple[Check, ...] = ()
    plan: tuple[str, ...] = ()  # a dry run's account of what a build would do
    seconds: dict[str, float] = field(default_factory=dict)  # by step
    log: Path | None = None

    def to_json(self) -> dict[str, Any]:
        paths = {"wheel": self.wheel, "log": self.log}
        return {**asdict(self), **{key: path and str(path) for key, path in paths.items()}}


@dataclass(frozen=True)
class Verdict:
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        return not self.failed

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")
