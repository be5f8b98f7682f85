"""Builds cells as Slurm jobs. This machine does the downloading, so the nodes need no network."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from apex_build.cache import Caches, inventory
from apex_build.cache.storages.base import Storage
from apex_build.cache.storages.folder import Folder
from apex_build.cache.storages.locations import open_storages, with_own
from apex_build.core import home
from apex_build.core.errors import ApexBuildError, Finding
from apex_build.core.events import Caution, Note, Step, notify
from apex_build.core.record import load
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.matrix import sbatch
from apex_build.pipeline.matrix.cell import Cell, CellResult, kernel_compilers
from apex_build.pipeline.matrix.local import announce, dry_run_cells, fetch_cached, try_cell
from apex_build.pipeline.matrix.sbatch import JobArray, Resources
from apex_build.pipeline.results import BuildResult

_BUILD = (sys.executable, "-m", "apex_build", "build", "--json", "--offline")
_FIXES = {"TIMEOUT": "Give a longer --time.", "OUT_OF_MEMORY": "Raise --mem, or lower --jobs."}
_NFS_SECONDS = 60  # how long NFS may hide a file that another machine has made


def build_on_slurm(cells: Sequence[Cell], resources: Resources) -> list[CellResult]:
    results = fetch_cached(dry_run_cells(cells))
    if not (pending := _pending(results)):
        return results
    cores = max(cells[index].request.jobs or 0 for index in pending)
    resources = replace(resources, cpus_per_task=cores or None)
    sbatch.require_accepted(resources)
    for number, index in enumerate(pending, 1):
        notify(Step("cell", f"Download {number} of {len(pending)}: {cells[index]}"))
        results[index] = try_cell(cells[index], _download)
    pending = _pending(results)
    first = list(compress(pending, kernel_compilers([results[index].cell for index in pending])))
    for wave in filter(None, (first, [index for index in pending if index not in first])):
        ended = _run_jobs([results[index].cell for index in wave], resources)
        for index, result in zip(wave, ended, strict=True):
            results[index] = replace(result, cell=cells[index])
    return results


def build_in_shards(values: Mapping[str, Any], resources: Resources, shards: int) -> BuildResult:
    """Build one wheel: download here, run the shards, and then one job that links and verifies."""
    cell = Cell.of(values)
    request = cell.request
    if (
        planned := pipeline.build(replace(request, dry_run=True))
    ).cache == "hit" or request.dry_run:
        return planned if request.dry_run else pipeline.build(request)
    resources = replace(resources, cpus_per_task=request.jobs)
    sbatch.require_accepted(resources)
    cell = _download(replace(cell, base={**values, "install": False})).cell
    tasks = [{"APEX_BUILD_SHARD": f"{number}/{shards}"} for number in range(1, shards + 1)]
    if shards > 1:
        with _submitted([_variables(cell) | task for task in tasks], resources) as array:
            for task, state in array.wait():
                if state == "COMPLETED":
                    notify(Note(f"Shard {task + 1} of {shards} is compiled."))
                else:
                    lost = f"Shard {task + 1} of {shards} has ended as {state}: {array.log(task)}"
                    notify(Caution(f"{lost}. The last job compiles what it has left."))
    (last,) = _run_jobs([cell], resources)
    if error := last.error:
        raise ApexBuildError(error.id, error.cause, error.fix, error.evidence)
    result = pipeline.build(replace(request, rebuild=False, cache_only=True))
    return replace(result, cache="miss", compiled=last.compiled)


def _pending(results: Sequence[CellResult]) -> list[int]:
    return [index for index, result in enumerate(results) if result.status == "pending"]


def _download(cell: Cell) -> CellResult:
    """Download what a cell needs, and pin its architectures: a node would detect its own GPUs."""
    result = pipeline.download(cell.request)
    if not result.arch or result.arch_source == "option":
        return CellResult(cell, "pending")
    arch = "all" if result.arch_source == "all" else ";".join(result.arch)
    return CellResult(replace(cell, settings=cell.settings | {"arch": arch}), "pending")


@contextmanager
def _submitted(tasks: Sequence[Mapping[str, str]], resources: Resources) -> Iterator[JobArray]:
    home.area("logs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp("", time.strftime("%Y%m%d-%H%M%S-slurm-"), home.area("logs")))
    with sbatch.submitted(_BUILD, tasks, resources, folder) as array:
        notify(Step("slurm", f"Waiting for Slurm's job array {array.id}. Ctrl-C cancels it."))
        notify(Note(f"logs: {folder}"))
        yield array


def _run_jobs(cells: Sequence[Cell], resources: Resources) -> list[CellResult]:
    results = {}
    with _submitted([*map(_variables, cells)], resources) as array:
        for task, state in array.wait():
            read = partial(_job_result, array, task, state)
            results[task] = announce(try_cell(cells[task], read))
    return [results[task] for task in range(len(cells))]


def _variables(cell: Cell) -> dict[str, str]:
    """Return a job's options. As flags, any user of the node could read their secrets."""
    switches = ("install", "cache_only", "rebuild", "allow_cuda_minor_mismatch")
    fixed = {f"APEX_BUILD_{name.upper()}": str(getattr(cell.request, name)) for name in switches}
    return cell.variables() | fixed


def _job_result(array: JobArray, task: int, state: str, cell: Cell) -> CellResult:
    output = _read_json(array.stdout(task), _NFS_SECONDS if state == "COMPLETED" else 0)
    if not output or output.get("error", {}).get("id") == "interrupted":
        return CellResult.of_error(cell, _no_result(array, task, state))
    if "error" in output:
        return CellResult.of_error(cell, load(Finding, output["error"]))
    wheel = Path(output["wheel"])
    if output["cache"] == "hit":
        return CellResult(cell, "cached", wheel)
    _upload(cell, wheel)
    return CellResult(cell, "built", wheel, compiled=output["compiled"])


def _read_json(file: Path, timeout: float) -> Any:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(OSError, ValueError):
            os.listdir(file.parent)  # makes NFS look again
            return json.loads(file.read_bytes())
        if time.monotonic() >= deadline:
            return None
        time.sleep(1)


def _no_result(array: JobArray, task: int, state: str) -> Finding:
    cause, log = f"Slurm's job {array.id}_{task} ended without a result: {state}.", array.log(task)
    evidence: list[str] = []
    hint = f"If it started, check that the nodes share {home.root()} with this machine."
    with suppress(OSError):
        evidence, hint = log.read_text("utf-8", "replace").splitlines(), f"Its log: {log}"
    fix = _FIXES.get(state, "Run the same command to go on.")
    return Finding("slurm-job-failed", cause, f"{fix} {hint}", tuple(evidence[-5:]))


def _remote_cache(cell: Cell) -> Storage | None:
    """Return the cache that takes the cell's wheel, if an offline job cannot reach it."""
    storages = open_storages(cell.request.cache, offline=cell.request.offline)
    first = next((storage for storage in storages if not storage.read_only), None)
    return None if isinstance(first, Folder) else first


def _upload(cell: Cell, wheel: Path) -> None:
    if remote := _remote_cache(cell):
        # The job has left its entry in a folder, or else in the user's own cache.
        entries = inventory.scan(with_own(open_storages(cell.request.cache, offline=True))).entries
        for entry in [entry for entry in entries if entry.filename == wheel.name][:1]:
            Caches([remote]).store(wheel, entry.record, entry.checks)
