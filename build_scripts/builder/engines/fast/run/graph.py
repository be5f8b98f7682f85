"""Runs steps side by side as their inputs appear, and takes from the store what it has."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.nvcc.phases import Command
from apex_build.builder.engines.fast.run import messages
from apex_build.builder.engines.fast.run.forecast import Forecast, Timing
from apex_build.builder.engines.fast.run.memory import Memory
from apex_build.builder.engines.fast.run.step import CompileStep, StepResult
from apex_build.builder.engines.fast.run.store import ObjectRequest, ObjectStore
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import Unit
from apex_build.builder.workspace import Workspace
from apex_build.core.events import Progress, notify

_POLL_SECONDS = 0.5
# Huge pages speed up nvcc's front ends, but slow short programs.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class Graph:
    def __init__(
        self, workspace: Workspace, compilers: Compilers, store: ObjectStore, memory: Memory
    ) -> None:
        self._memory = memory
        self.most_running = 0  # at once, so far
        self._workspace = workspace
        self._compilers = compilers
        self._store = store
        self._started_at: dict[CompileStep, float] = {}
        self._forecast = Forecast(memory.costs.known)
        self._precompiled: set[Command] = set()
        self._precompiling = threading.Lock()

    def run(
        self,
        planners: Sequence[Callable[[Workers], Sequence[CompileStep]]],
        parallel: int,
        is_fatal: Callable[[Unit], bool],
        on_done: Callable[[Unit, list[StepResult]], None],
    ) -> None:
        """Run the steps, and report each unit when it is complete or one of its steps has failed.

        The `planners` give the steps, and each takes one job until it has done so.
        After a unit that `is_fatal` has failed, no step is started.
        """
        steps, waiting = list[CompileStep](), list[CompileStep]()
        running: dict[Future[StepResult], CompileStep] = {}
        runs: dict[Unit, list[StepResult]] = defaultdict(list)
        lacking: set[str] = set()
        is_over = False

        with Workers(self._workspace, parallel) as workers, self._keeping(steps, runs):

            def plan(planner: Callable[[Workers], Sequence[CompileStep]]) -> Sequence[CompileStep]:
                with Workers(self._workspace, parallel, parent=workers) as own:
                    return planner(own)

            planning = {workers.pool.submit(plan, planner) for planner in planners}

            def start_ready() -> None:
                ready = [s for s in waiting if lacking.isdisjoint(s.inputs) and not is_over]
                room = max(0, parallel - len(running) - len(planning))
                for step in sorted(ready, key=self._urgency)[:room]:
                    if not self._memory.admits(step, running.values()):
                        break  # or smaller steps would keep it waiting
                    waiting.remove(step)
                    running[workers.pool.submit(self._obtain, step, workers)] = step
                self.most_running = max(self.most_running, len(running) + len(planning))

            while running or planning:
                awaited: list[Future[Any]] = [*running, *planning]
                done = wait(awaited, _POLL_SECONDS, FIRST_COMPLETED).done
                for new in (future.result() for future in planning & done):
                    steps += new
                    waiting += new
                    lacking.update(name for step in new for name in step.outputs)
                planning -= done
                ended = [future.result() for future in done if running.pop(future, None)]
                for run in ended:
                    runs[unit := run.step.unit].append(run)
                    self._memory.learn(run)
                    if run.status:
                        waiting[:] = (step for step in waiting if step.unit != unit)
                        is_over |= is_fatal(unit)
                    else:
                        lacking.difference_update(run.step.outputs)
                    self._clean_up(run.step, steps, [*waiting, *running.values()])
                start_ready()
                self._report(steps, waiting, list(running.values()), parallel)
                for unit in dict.fromkeys(run.step.unit for run in ended):
                    is_complete = len(runs[unit]) == sum(step.unit == unit for step in steps)
                    is_idle = all(step.unit != unit for step in running.values())
                    if is_complete or (is_idle and any(run.status for run in runs[unit])):
                        on_done(unit, runs[unit])

    @contextmanager
    def _keeping(
        self, steps: Sequence[CompileStep], runs: Mapping[Unit, Sequence[StepResult]]
    ) -> Iterator[None]:
        """Save what the steps have cost, and say how many are kept if the build is stopped."""
        try:
            yield
        except KeyboardInterrupt:
            kept = sum(r.step.is_stored and not r.status for each in runs.values() for r in each)
            messages.stopped(kept, sum(step.is_stored for step in steps))
            raise
        finally:
            self._memory.costs.save(len({step.name for step in steps if step.is_stored}))

    def _clean_up(
        self, ended: CompileStep, steps: Sequence[CompileStep], unfinished: Sequence[CompileStep]
    ) -> None:
        """Delete the intermediate files that no step needs now. One .cu file's can take 200 MB."""
        made = {name for step in steps for name in step.outputs if name in ended.inputs}
        for name in made.union(ended.byproducts).difference(*(step.inputs for step in unfinished)):
            (self._workspace.root / name).unlink(missing_ok=True)

    def _urgency(self, step: CompileStep) -> tuple[int, float]:
        """Return a sort key: first the steps that others wait for, and of those the longest."""
        rank = 0 if not step.is_stored else 1 if step.phase == "cicc" else 2
        follows = 3 if step.phase == "cudafe++" else 1  # the host compiler is twice as long
        return rank, -self._cost(step) * follows

    def _cost(self, step: CompileStep) -> float:
        paths = [self._workspace.root / name for name in step.inputs if step.seconds_per_mb]
        size = sum(path.stat().st_size for path in paths if path.exists())
        return step.cost + step.seconds_per_mb * size / 1e6

    def _obtain(self, step: CompileStep, workers: Workers) -> StepResult:
        """Restore a step's outputs, or else make and store them."""
        request = None
        if step.is_stored:
            words = [word for action in step.actions if not callable(action) for word in action]
            key = self._compilers.key(step.unit.is_cuda, words)
            request = ObjectRequest(key, step.inputs, step.outputs, words, "-MF" in words)
            if (read := self._store.restore(request)) is not None:
                self._forecast.restored(self._timing(step))
                return StepResult(step, read=read)
        if step.precompile:
            self._precompile(step.precompile, workers)
        self._started_at[step] = time.monotonic()
        result = self._perform(step, workers)
        if result.status or not request:
            return result
        self._forecast.compiled(self._timing(step))
        return replace(result, read=self._store.keep(request), has_compiled=True)

    def _precompile(self, command: Command, workers: Workers) -> None:
        """Precompile a header. If that fails, g++ reads its text instead."""
        with self._precompiling:
            if command not in self._precompiled:
                self._precompiled.add(command)
                workers.run(command)

    def _perform(self, step: CompileStep, workers: Workers) -> StepResult:
        status, output, peak = 0, "", 0
        for action in step.actions:
            if callable(action):
                action()
            elif not status:
                pages = _HUGE_PAGES if step.unit.is_cuda and step.is_stored else {}
                completed = workers.run(action, {**step.env, **pages})
                status, output = completed.status, completed.output
                peak = max(peak, completed.peak_bytes)
                if status < 0:
                    output += f"{action[0]} died due to signal {-status}\n"
        workers.log(
            f"{step.phase} of {step.unit.label}: status {status} after {self._elapsed(step):.1f} s"
            f" [{' '.join(step.inputs)} -> {' '.join(step.outputs)}]\n"
            f"its largest process: {peak / 1e9:.1f} GB\n"
        )
        return StepResult(step, status, output, seconds=self._elapsed(step), peak_bytes=peak)

    def _elapsed(self, step: CompileStep) -> float:
        return time.monotonic() - self._started_at.get(step, time.monotonic())

    def _timing(self, step: CompileStep) -> Timing:
        return Timing(self._cost(step), self._elapsed(step), step.phase, step.name)

    def _report(
        self,
        steps: Sequence[CompileStep],
        waiting: Sequence[CompileStep],
        running: Sequence[CompileStep],
        parallel: int,
    ) -> None:
        unfinished = [self._timing(step) for step in (*waiting, *running)]
        names = tuple(f"{s.unit.label} ({s.phase})" for s in running if s in self._started_at)
        if self._started_at:  # else all is still coming from the store
            left = self._forecast.seconds_left(unfinished, parallel)
            total = sum(step.is_stored for step in steps)
            done = total - sum(step.is_stored for step in (*waiting, *running))
            notify(Progress(done, total, "steps", names, left))
