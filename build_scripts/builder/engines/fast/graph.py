"""Runs compile jobs as one ninja graph, and follows them while they run."""

import shlex
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.engines.compile_errors import compile_error, was_killed
from apex_build.builder.engines.fast.commands import Job
from apex_build.builder.engines.fast.forecast import Timing, seconds_left
from apex_build.builder.workspace import HERE, Workspace
from apex_build.core import process
from apex_build.core.events import Notify, Progress

_POLL_SECONDS = 0.5
_SIGKILL_STATUS = 137
# nvcc's front ends fault in a gigabyte each. Small programs lose by it.
_HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"
# Each job leaves its output and its status in its own folder: ninja's merged output does not say
# which job is running, nor reliably which one failed.
_RULE = """\
rule compile
  command = $compile > $folder/output 2>&1; code=$$?; echo $$code > $folder/status; exit $verdict
  description = $label
  pool = memory
"""


@dataclass(frozen=True)
class Run:
    job: Job
    status: int
    output: str

    @property
    def killed(self) -> bool:
        return self.status == _SIGKILL_STATUS or (self.status != 0 and was_killed(self.output))


@dataclass(frozen=True)
class Schedule:
    jobs: Sequence[Job]
    parallel: int
    nvcc_threads: int
    is_fatal: Callable[[Job], bool]  # after such a job fails, no other is started


def run_graph(
    schedule: Schedule,
    workspace: Workspace,
    total_files: int,
    on_success: Callable[[Job], None],
    notify: Notify,
) -> list[Run]:
    for job in schedule.jobs:
        for leftover in (job.unit.object, f"{job.unit.folder}/output", f"{job.unit.folder}/status"):
            (workspace.root / leftover).unlink(missing_ok=True)
    watcher = _Watcher(schedule, workspace, total_files, on_success, notify)
    watcher.start()
    try:
        completed = _ninja(_ninja_file(schedule), workspace, schedule.parallel)
    finally:
        watcher.finish()
    if not watcher.runs:
        raise compile_error(completed.output, workspace)
    return watcher.runs


def run_all(commands: Sequence[str], workspace: Workspace, parallel: int) -> None:
    """Run small shell commands side by side, to the last. Their outputs tell which succeeded."""
    steps = (f"build step{n}: run\n  line = {_escape(line)}\n" for n, line in enumerate(commands))
    if commands:
        rule = "rule run\n  command = $line\n  description = $out\n"
        _ninja("".join([rule, *steps]), workspace, parallel, "-k0", "--quiet")


def _ninja(text: str, workspace: Workspace, parallel: int, *options: str) -> process.Completed:
    (workspace.root / "build.ninja").write_text(text, errors="surrogateescape")
    command = [str(workspace.root / "bin/ninja"), "-j", str(parallel), *options]
    env = {**workspace.env, "PWD": HERE}
    return process.run(command, cwd=workspace.root, env=env, log=workspace.log)


def _ninja_file(schedule: Schedule) -> str:
    blocks = [f"pool memory\n  depth = {schedule.parallel}\n", _RULE]
    for job in schedule.jobs:
        threaded = job.unit.is_cuda and schedule.nvcc_threads > 1
        command = [*job.command, *(["--threads", str(schedule.nvcc_threads)] if threaded else [])]
        command = [_HUGE_PAGES, *command] if job.unit.is_cuda else command
        blocks.append(
            f"build {job.unit.object}: compile\n"
            f"  compile = {_escape(shlex.join(command))}\n"
            f"  folder = {job.unit.folder}\n"
            f"  label = {_escape(job.unit.label)}\n"
            f"  verdict = {'$$code' if schedule.is_fatal(job) else 0}\n"
        )
    return "\n".join(blocks)


def _escape(text: str) -> str:
    return text.replace("$", "$$").replace("\n", " ")


class _Watcher(threading.Thread):
    """Reports progress, and stores each object at once so that an interrupted build keeps it."""

    def __init__(
        self,
        schedule: Schedule,
        workspace: Workspace,
        total_files: int,
        on_success: Callable[[Job], None],
        notify: Notify,
    ) -> None:
        super().__init__(daemon=True)
        self.runs: list[Run] = []
        self._schedule = schedule
        self._workspace = workspace
        self._total_files = total_files
        self._on_success = on_success
        self._notify = notify
        self._waiting = list(schedule.jobs)
        self._started_at: dict[str, float] = {}
        self._timings: list[Timing] = []
        self._finished = threading.Event()

    def run(self) -> None:
        while not self._finished.wait(_POLL_SECONDS):
            self._poll()

    def finish(self) -> None:
        self._finished.set()
        self.join()
        self._poll()

    def _poll(self) -> None:
        for job in [*self._waiting]:
            folder = self._workspace.root / job.unit.folder
            if (folder / "output").exists():
                self._started_at.setdefault(job.key, time.monotonic())
            if (folder / "status").exists() and (status := (folder / "status").read_text()):
                self._collect(job, int(status), folder)
        unfinished = [*self._waiting, *(run.job for run in self.runs if run.status)]
        done = self._total_files - sum(len(job.unit.files) for job in unfinished)
        running = tuple(job.unit.label for job in self._waiting if job.key in self._started_at)
        self._notify(Progress(done, self._total_files, "files", running, self._seconds_left()))

    def _collect(self, job: Job, status: int, folder: Path) -> None:
        run = Run(job, status, (folder / "output").read_text(errors="replace"))
        seconds = self._elapsed(job)
        with self._workspace.log.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"$ {shlex.join(job.command)}\n{run.output}")
            log.write(f"{job.unit.label}: status {status} after {seconds:.0f} s\n")
        self._waiting.remove(job)
        self.runs.append(run)
        if status == 0:
            self._timings.append(Timing(job.unit.cost, seconds))
            self._on_success(job)

    def _elapsed(self, job: Job) -> float:
        return time.monotonic() - self._started_at.get(job.key, time.monotonic())

    def _seconds_left(self) -> float | None:
        unfinished = [Timing(job.unit.cost, self._elapsed(job)) for job in self._waiting]
        return seconds_left(self._timings, unfinished, self._schedule.parallel)
