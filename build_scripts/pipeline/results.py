"""What `build` returns, and how it is filled in at each point where a build can stop."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from apex_build.cache import Caches, Entry
from apex_build.core.events import LISTENER, Caution, Event, Step, notify
from apex_build.core.record import AppliedRule, Check, Record
from apex_build.pipeline.extensions import Extensions
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import Resolved

if TYPE_CHECKING:
    from apex_build.pipeline.plan import Plan
    from apex_build.pipeline.prepare import Prepared
    from apex_build.toolchain.python.environments import Environment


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
    plan: tuple[str, ...] = ()  # a dry run's description of what a build would do
    seconds: dict[str, float] = field(default_factory=dict)  # by step
    log: Path | None = None
    estimated_seconds: int | None = None  # a dry run's rough time for the build

    def to_json(self) -> dict[str, Any]:
        paths = {"wheel": self.wheel, "log": self.log}
        return {**asdict(self), **{key: path and str(path) for key, path in paths.items()}}


def before_resolving(request: Request, environment: "Environment") -> BuildResult:
    """Report a dry run for a --torch of which nothing is known until it is downloaded."""
    later = "the rest: known once that is there, as after `apex-build download`"
    return BuildResult(
        wheel=None,
        cache="miss",
        arch=(),
        arch_source=None,
        ref=request.ref,
        commit=None,
        ext=request.profile.default_extensions if request.ext is None else request.ext,
        python=request.python or "",
        torch=str(request.torch),
        plan=(f"to download: {environment.download}", later),
    )


def before_planning(resolved: Resolved, extensions: Extensions, miss: Sequence[str]) -> BuildResult:
    """Report a dry run for a --torch that is predicted, but not downloaded."""
    from apex_build.builder.jobs import size_jobs

    assert resolved.environment
    lines = (
        *_heading(resolved, "miss.", *miss),
        f"to download: {resolved.environment.download}",
        "compilers: chosen once this torch's environment is set up",
    )
    result = replace(_requested(resolved), ext=extensions.names, plan=lines)
    return _with_estimate(result, resolved, size_jobs(resolved.request.jobs).count)


def after_planning(plan: "Plan", miss: Sequence[str]) -> BuildResult:
    """Report any other dry run that misses the cache."""
    result = replace(
        _requested(plan.resolved),
        arch=tuple(map(str, plan.archs)),
        commit=plan.resolved.source.check_out().revision.commit,
        ext=plan.extensions.names,
        left_out=plan.extensions.left_out,
        plan=(*_heading(plan.resolved, "miss.", *miss), *plan.summary(), *plan.passed_over),
    )
    return _with_estimate(result, plan.resolved, plan.jobs.count)


def _with_estimate(result: BuildResult, resolved: Resolved, jobs: int) -> BuildResult:
    from apex_build.pipeline.estimate import estimate_seconds, roughly

    if resolved.spec.package:  # whose kernels may take seconds or hours
        return result
    seconds = estimate_seconds(result.ext, len(result.arch), resolved.request.engine, jobs)
    line = f"time: {roughly(seconds)}, plus downloads; machines differ by 2x"
    return replace(result, plan=(*result.plan, line), estimated_seconds=seconds)


def after_preparing(prepared: "Prepared", caches: Caches) -> BuildResult:
    """Report a `download`."""
    for name, reason in prepared.recipe.left_out.items():
        notify(Caution(f"The build will leave out {name}: {reason}"))
    return replace(
        after_planning(prepared.plan, ()),
        cache="hit" if caches.find(prepared.plan.resolved.spec) else "miss",
        ext=prepared.recipe.extensions,
        left_out=prepared.recipe.left_out,
        patches=prepared.rules,
        plan=(),
        estimated_seconds=None,
        log=prepared.workspace.log,
    )


def recorded(resolved: Resolved, record: Record, checks: tuple[Check, ...]) -> BuildResult:
    """Report a wheel by its record."""
    return replace(
        _requested(resolved),
        arch=tuple(map(str, record.archs)),
        commit=resolved.spec.revision.commit or record.revision.commit,
        ext=record.extensions,
        engine=record.engine,
        left_out=record.left_out,
        patches=record.patches,
        checks=checks,
    )


def cached(resolved: Resolved, entry: Entry) -> BuildResult:
    """Report a cache hit. A dry run gets no wheel, only a line that names it."""
    checks = (replace(c, detail=f"{c.detail} (recorded at build time)") for c in entry.checks)
    result = replace(recorded(resolved, entry.record, tuple(checks)), cache="hit")
    if resolved.request.dry_run:
        lines = _heading(resolved, f"hit, {entry.filename} in {entry.location}")
        return replace(result, plan=lines, estimated_seconds=0)
    return replace(result, wheel=resolved.request.out_folder / entry.filename)


def _requested(resolved: Resolved) -> BuildResult:
    spec = resolved.spec
    return BuildResult(
        wheel=None,
        cache="miss",
        arch=tuple(map(str, spec.archs or ())),
        arch_source=resolved.archs.source if resolved.archs else None,
        ref=spec.revision.ref,
        commit=spec.revision.commit,
        ext=spec.extensions,
        python=spec.target.python,
        torch=spec.target.torch,
        engine=spec.engine,
    )


def _heading(resolved: Resolved, *cache: str) -> tuple[str, ...]:
    spec, interpreter = resolved.spec, resolved.interpreter
    where = f" ({interpreter.executable})" if interpreter else ""
    return f"target: {spec.target}{where}", f"source: {spec.revision}", f"cache: {' '.join(cache)}"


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
