"""What `build` returns, and how it is filled in at each point where a build can stop."""

import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from apex_build.cache import Entry
from apex_build.core.events import Event, Notify, Step
from apex_build.core.record import AppliedRule, Check, Record
from apex_build.core.request import Request
from apex_build.pipeline.plan import Plan
from apex_build.pipeline.resolve import Resolved
from apex_build.pipeline.validate import parse_extensions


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


def requested(resolved: Resolved) -> BuildResult:
    spec = resolved.spec
    return BuildResult(
        wheel=None,
        cache="miss",
        arch=tuple(map(str, spec.archs or ())),
        arch_source=resolved.wanted.source if resolved.wanted else None,
        ref=spec.revision.ref,
        commit=spec.revision.commit,
        ext=spec.extensions,
        python=spec.target.python,
        torch=spec.target.torch,
        engine=spec.engine,
    )


def planned(resolved: Resolved, plan: Plan) -> BuildResult:
    archs, commit = tuple(map(str, plan.archs)), plan.checkout.revision.commit
    result = replace(requested(resolved), arch=archs, commit=commit)
    return replace(result, ext=plan.extensions, left_out=plan.left_out)


def unforeseeable(request: Request, download: str) -> BuildResult:
    """The dry run for a torch of which nothing is known before it is downloaded."""
    later = "the rest: known once that is there, as after `apex-build download`"
    return BuildResult(
        wheel=None,
        cache="miss",
        arch=(),
        arch_source=None,
        ref=request.ref,
        commit=None,
        ext=parse_extensions(request.ext),
        python=request.python or "",
        torch=request.torch or "",
        plan=(f"to download: {download}", later),
    )


def recorded(resolved: Resolved, record: Record, checks: tuple[Check, ...]) -> BuildResult:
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


class Clock:
    """Passes events on, and times each step by them."""

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._seconds: dict[str, float] = {}
        self._step, self._since = "resolve", time.monotonic()

    def notify(self, event: Event) -> None:
        if isinstance(event, Step):
            self.stop()
            self._step = event.name
        self._notify(event)

    def stop(self) -> dict[str, float]:
        now = time.monotonic()
        self._seconds[self._step] = round(self._seconds.get(self._step, 0) + now - self._since, 2)
        self._since = now
        return self._seconds
