"""Builds cells as Slurm jobs. This machine does the downloading, so the nodes need no network."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from apex_build.builder.verification.unpacked import unpack
from apex_build.builder.workspace import scratch
from apex_build.cache import Caches
from apex_build.cache.storages.folder import Folder
from apex_build.cache.storages.locations import open_storages
from apex_build.core import home
from apex_build.core.errors import Finding
from apex_build.core.events import Note, Notify, Step
from apex_build.core.record import Check, load
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.matrix import sbatch
from apex_build.pipeline.matrix.cell import Cell, CellResult
from apex_build.pipeline.matrix.local import announce, attempt, collect_cached, dry_run_cells
from apex_build.pipeline.matrix.sbatch import JobArray, Resources

_REMEDIES = {"TIMEOUT": "Give a longer --time.", "OUT_OF_MEMORY": "Raise --mem, or lower --jobs."}
_STALE_SECONDS = 60  # for so long, NFS may deny a file that another machine has made


def build_on_slurm(cells: Sequence[Cell], resources: Resources, notify: Notify) -> list[CellResult]:
    reports = collect_cached(dry_run_cells(cells, notify), notify)
    if not (pending := _pending(reports)):
        return reports
    cores = max(cells[index].request.jobs or 0 for index in pending)
    resources = replace(resources, cores=cores or None)
    sbatch.require_accepted(resources)
    for number, index in enumerate(pending, 1):
        notify(Step("cell", f"Download {number} of {len(pending)}: {cells[index]}"))
        reports[index] = attempt(cells[index], _download, notify)
    if pending := _pending(reports):
        ended = _run_jobs([reports[index].cell for index in pending], resources, notify)
        for index, report in zip(pending, ended, strict=True):
            reports[index] = replace(report, cell=cells[index])
    return reports


def _pending(reports: Sequence[CellResult]) -> list[int]:
    return [index for index, report in enumerate(reports) if report.status == "pending"]


def _download(cell: Cell, notify: Notify) -> CellResult:
    """The cell comes back with its architectures spelled out: a node would find its own GPUs."""
    result = pipeline.download(cell.request, notify)
    if not result.arch or result.arch_source == "option":
        return CellResult(cell, "pending")
    arch = "all" if result.arch_source == "all" else ";".join(result.arch)
    return CellResult(replace(cell, settings=cell.settings | {"arch": arch}), "pending")


def _run_jobs(cells: Sequence[Cell], resources: Resources, notify: Notify) -> list[CellResult]:
    home.area("logs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp("", time.strftime("%Y%m%d-%H%M%S-slurm-"), home.area("logs")))
    reports = {}
    with sbatch.submitted([*map(_command, cells)], resources, folder, notify) as array:
        notify(Step("slurm", f"Waiting for Slurm's job array {array.id}. Ctrl-C cancels it."))
        notify(Note(f"logs: {folder}"))
        for task, state in array.endings(notify):
            ended = _Ended(array, task, state)
            reports[task] = announce(attempt(cells[task], ended.report, notify), notify)
    return [reports[task] for task in range(len(cells))]


def _command(cell: Cell) -> list[str]:
    """A job inherits the APEX_BUILD_* variables, and no flag can turn a switch off again."""
    switches = ("install", "cache_only", "rebuild", "allow_cuda_minor_mismatch")
    variables = (f"APEX_BUILD_{name.upper()}={getattr(cell.request, name)}" for name in switches)
    build = [sys.executable, "-m", "apex_build", "build", "--json", "--offline"]
    return ["env", *variables, *build, *cell.options()]


@dataclass(frozen=True)
class _Ended:
    array: JobArray
    task: int
    state: str

    def report(self, cell: Cell, notify: Notify) -> CellResult:
        answer = self._answer()
        if not answer or answer.get("error", {}).get("id") == "interrupted":
            return CellResult.of_error(cell, self._cut_short())
        if "error" in answer:
            return CellResult.of_error(cell, load(Finding, answer["error"]))
        wheel = Path(answer["wheel"])
        if answer["cache"] == "hit":
            return CellResult(cell, "cached", wheel)
        _upload(cell, wheel, [load(Check, check) for check in answer["checks"]], notify)
        return CellResult(cell, "built", wheel, compiled=answer["compiled"])

    def _answer(self) -> Any:
        deadline = time.monotonic() + (_STALE_SECONDS if self.state == "COMPLETED" else 0)
        while True:
            with suppress(OSError, ValueError):
                os.listdir(self.array.folder)  # makes NFS look again
                return json.loads(self.array.stdout(self.task).read_bytes())
            if time.monotonic() >= deadline:
                return None
            time.sleep(1)

    def _cut_short(self) -> Finding:
        job, log = f"{self.array.id}_{self.task}", self.array.log(self.task)
        cause = f"Slurm's job {job} ended without a result: {self.state}."
        evidence: list[str] = []
        fix = f"If it started, check that the nodes share {home.root()} with this machine."
        with suppress(OSError):
            evidence, fix = log.read_text("utf-8", "replace").splitlines(), f"Its log: {log}"
        remedy = _REMEDIES.get(self.state, "Run the same command to go on.")
        return Finding("slurm-job-failed", cause, f"{remedy} {fix}", tuple(evidence[-5:]))


def _upload(cell: Cell, wheel: Path, checks: Sequence[Check], notify: Notify) -> None:
    """A job is offline, so it could not store its wheel in a cache that is not a folder."""
    request = cell.request
    storages = open_storages(request.cache, offline=request.offline)
    first = next((storage for storage in storages if not storage.read_only), None)
    if first and not isinstance(first, Folder):
        with scratch() as folder:
            if record := unpack(wheel, folder).record:
                Caches([first], notify).store(wheel, record, checks)
