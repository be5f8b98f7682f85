"""What `build` returns, and how it is filled in at each point where a build can stop."""

import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from apex_build.cache import Entry
from apex_build.core.events import LISTENER, Caution, Event, Step, notify
from apex_build.core.record import AppliedRule, Check, Record
from apex_build.core.secrets import mask
from apex_build.pipeline.resolve import Resolved

if TYPE_CHECKING:
    from apex_build.pipeline.plan import Plan
    from apex_build.pipeline.prepare import Prepared


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    """After a dry run, `wheel` is None and the rest is what was known by then."""

    wheel: Path | None = None
    cache: Literal["hit", "miss"] = "miss"
    arch: tuple[str, ...] = ()
    arch_source: str | None = None
    ref: str | None
    commit: str | None = None
    ext: tuple[str, ...]
    python: str
    torch: str
    engine: str | None = None
    compiled: int = 0  # compiler runs
    left_out: dict[str, str] = field(default_factory=dict)
    patches: tuple[AppliedRule, ...] = ()
    checks: tuple[Check, ...] = ()
    plan: tuple[str, ...] = ()  # a dry run's description of what a build would do
    seconds: dict[str, float] = field(default_factory=dict)  # by step
    log: Path | None = None
    estimated_seconds: int | None = None  # a dry run's rough time for the build
    missing_from: str | None = None  # the named cache that lacks a dry run's hit

    def to_json(self) -> dict[str, Any]:
        paths = {"wheel": self.wheel, "log": self.log}
        return {
            **asdict(self),
            **{key: path and str(path) for key, path in paths.items()},
            "left_out": {name: mask(reason) for name, reason in self.left_out.items()},
        }


def planned(resolved: Resolved, plan: "Plan") -> BuildResult:
    return replace(
        requested(resolved),
        arch=tuple(map(str, plan.archs)),
        commit=resolved.source.check_out().revision.commit,
        ext=plan.extensions.names,
        left_out=plan.extensions.left_out,
    )


def downloaded(
    resolved: Resolved, plan: "Plan", prepared: "Prepared", is_cached: bool
) -> BuildResult:
    for name, reason in prepared.recipe.left_out.items():
        notify(Caution(f"The build will leave out {name}: {reason}"))
    return replace(
        planned(resolved, plan),
        cache="hit" if is_cached else "miss",
        ext=prepared.recipe.extensions,
        left_out=prepared.recipe.left_out,
        patches=prepared.copy.rules,
        log=prepared.workspace.log,
    )


def recorded(resolved: Resolved, record: Record, checks: tuple[Check, ...]) -> BuildResult:
    """Report a wheel by its record."""
    return replace(
        requested(resolved),
        arch=tuple(map(str, record.archs)),
        commit=resolved.spec.revision.commit or record.revision.commit,
        ext=record.extensions,
        engine=record.engine,
        left_out=record.left_out,
        patches=record.patches,
        checks=checks,
    )


def cached(resolved: Resolved, entry: Entry) -> BuildResult:
    checks = (replace(c, detail=f"{c.detail} (recorded at build time)") for c in entry.checks)
    return replace(recorded(resolved, entry.record, tuple(checks)), cache="hit")


def requested(resolved: Resolved) -> BuildResult:
    spec = resolved.spec
    return BuildResult(
        arch=tuple(map(str, spec.archs or ())),
        arch_source=resolved.archs.source if resolved.archs else None,
        ref=spec.revision.ref,
        commit=spec.revision.commit,
        ext=spec.extensions,
        python=spec.target.python,
        torch=spec.target.torch,
        engine=spec.engine,
    )


class StepTimer:
    """Forwards events, and measures the time from each Step to the next."""

    def __init__(self) -> None:
        self._outer = LISTENER.get()
        self._seconds: dict[str, float] = {}
        self._step, self._since = "resolve", time.monotonic()

    def record(self, event: Event) -> None:
        if isinstance(event, Step):
            self.stop()
            self._step = event.name
        self._outer(event)

    def stop(self) -> dict[str, float]:
        now = time.monotonic()
        self._seconds[self._step] = round(self._seconds.get(self._step, 0) + now - self._since, 2)
        self._since = now
        return self._seconds
