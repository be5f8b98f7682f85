"""Lists the uncached cells as jobs for GitHub Actions' `strategy.matrix`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, notify
from apex_build.pipeline.matrix.cell import KEYS, Cell, CellResult, Value, kernel_compilers

MAX_JOBS = 256


def job_list(results: Sequence[CellResult]) -> dict[str, Any]:
    """Return the action's outputs. A cell that failed here gets a job too: it may work there."""
    for result in results:
        if result.status == "skipped":
            notify(Note(f"{result.cell}: skipped. {result.detail}"))
        elif result.status == "failed":
            notify(Caution(f"{result.cell}: its job may fail. {result.detail}"))
    cells = [result.cell for result in results if result.status in ("pending", "failed")]
    if len(cells) > MAX_JOBS:
        cause = f"{len(cells)} cells are not cached, and GitHub takes at most {MAX_JOBS} jobs."
        raise InputError("matrix-too-large", cause, "Split the file between several workflows.")
    notify(Note(f"{len(cells)} of {len(results)} cells need a job."))
    for name in sorted({name for cell in cells for name in _withheld(cell)}):
        cause = f"The job list lacks the value of {name}, which may be a secret."
        notify(Caution(f"{cause} Set that variable in the workflow's `env`."))
    jobs, goes_first = [*map(_job, cells)], kernel_compilers(cells)
    return {
        "matrix": {"include": jobs},
        "count": len(cells),
        "first": {"include": [*compress(jobs, goes_first)]},
        "later": {"include": [*compress(jobs, (not first for first in goes_first))]},
    }


def _job(cell: Cell) -> dict[str, str]:
    """Return the cell's settings as inputs of action.yml."""
    settings = {
        key: _relative(value) if KEYS[key].refers_to else value
        for key, value in cell.settings.items()
    }
    if cell.to_json().get("setup_arg") != cell.settings.get("setup-arg"):
        cause = f"A setup-arg of {cell} may be a secret, and a job list is public."
        raise InputError("usage", cause, "Set APEX_BUILD_SETUP_ARG in the workflow's `env`.")
    return {key: replace(cell, settings=settings).shown(key) for key in settings}


def _withheld(cell: Cell) -> set[str]:
    """Name the variables whose values the file has, and the job does not."""
    return {*cell.to_json().get("env", ())} - {*cell.values.get("env", ())}


def _relative(value: Value) -> Value:
    """Make paths below the current folder relative: each runner has its own checkout."""
    if isinstance(value, tuple):
        return tuple(str(_relative(item)) for item in value)
    if not (path := Path(str(value))).is_relative_to(Path.cwd()):
        return value
    return f"./{path.relative_to(Path.cwd()).as_posix()}"
