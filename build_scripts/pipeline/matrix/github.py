"""The cells that are left to build, as jobs for GitHub Actions' `strategy.matrix`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, Notify
from apex_build.pipeline.matrix.cell import KEYS, Cell, CellResult, Value

MAX_JOBS = 256


@dataclass(frozen=True)
class JobList:
    jobs: tuple[dict[str, str], ...]  # each has inputs of action.yml

    def to_json(self) -> dict[str, Any]:
        return {"matrix": {"include": self.jobs}, "count": len(self.jobs)}

    def to_outputs(self) -> str:
        """The lines to append to $GITHUB_OUTPUT."""
        return "\n".join(f"{name}={json.dumps(value)}" for name, value in self.to_json().items())


def job_list(reports: Sequence[CellResult], notify: Notify) -> JobList:
    """A cell that failed here gets its job too: there it fails alone, or has what was missing."""
    for report in reports:
        if report.status == "skipped":
            notify(Note(f"{report.cell}: skipped. {report.remark}"))
        elif report.status == "failed":
            notify(Caution(f"{report.cell}: its job may fail. {report.remark}"))
    cells = [report.cell for report in reports if report.status in ("pending", "failed")]
    if len(cells) > MAX_JOBS:
        cause = f"{len(cells)} cells are not cached, and GitHub takes at most {MAX_JOBS} jobs."
        raise InputError("matrix-too-large", cause, "Split the file between several workflows.")
    notify(Note(f"{len(cells)} of {len(reports)} cells need a job."))
    return JobList(tuple(map(_job, cells)))


def _job(cell: Cell) -> dict[str, str]:
    settings = {
        key: _portable(value) if KEYS[key].refers_to else value
        for key, value in cell.settings.items()
    }
    return {key: replace(cell, settings=settings).shown(key) for key in settings}


def _portable(value: Value) -> Value:
    """Another runner has the checkout in another place."""
    if isinstance(value, tuple):
        return tuple(str(_portable(item)) for item in value)
    if not (path := Path(str(value))).is_relative_to(Path.cwd()):
        return value
    return f"./{path.relative_to(Path.cwd()).as_posix()}"
