"""Looks at cells and builds them in this process. One cell's failure never reaches the next."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from apex_build.core.errors import ApexBuildError, from_any_error
from apex_build.core.events import Caution, Event, Note, Notify, Step
from apex_build.core.text import counted
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.matrix.cell import Cell, CellResult, Status


def dry_run_cells(cells: Sequence[Cell], notify: Notify) -> list[CellResult]:
    """Which cells are cached, which are impossible, and which are left to build."""
    notify(Step("survey", f"Looking at {counted(len(cells), 'cell')}"))
    quiet = cautions_once(notify)
    reports = _excuse_missing_extensions([attempt(cell, _look_at, quiet) for cell in cells])
    if all(report.status == "skipped" for report in reports):
        notify(Caution("No cell of this matrix can be built."))
    return reports


def build_locally(cells: Sequence[Cell], notify: Notify) -> list[CellResult]:
    """One after another, since a single build uses every core."""
    reports = collect_cached(dry_run_cells(cells, notify), notify)
    pending = [index for index, report in enumerate(reports) if report.status == "pending"]
    for number, index in enumerate(pending, 1):
        notify(Step("cell", f"Build {number} of {len(pending)}: {cells[index]}"))
        reports[index] = announce(attempt(cells[index], _build, notify), notify)
    return reports


def collect_cached(reports: Sequence[CellResult], notify: Notify) -> list[CellResult]:
    """Copy the cached wheels out. A cell whose entry turns out to be damaged is pending again."""
    quiet = cautions_once(notify)
    return [attempt(r.cell, _fetch, quiet) if r.status == "cached" else r for r in reports]


def attempt(cell: Cell, action: Callable[[Cell, Notify], CellResult], notify: Notify) -> CellResult:
    try:
        return action(cell, notify)
    except Exception as error:
        return CellResult.of_error(cell, from_any_error(error, "Build this cell alone").finding)


def announce(report: CellResult, notify: Notify) -> CellResult:
    kind = Caution if report.status == "failed" else Note
    notify(kind(f"{report.cell}: {report.status}. {report.remark}"))
    return report


def cautions_once(notify: Notify) -> Notify:
    """Cells share their causes for a warning, and their other remarks would bury it."""
    given: set[Event] = set()

    def show(event: Event) -> None:
        if isinstance(event, Caution) and event not in given:
            given.add(event)
            notify(event)

    return show


def _look_at(cell: Cell, notify: Notify) -> CellResult:
    if pipeline.build(replace(cell.request, dry_run=True), notify).cache == "hit":
        return CellResult(cell, "cached")
    return CellResult(cell, "pending")


def _fetch(cell: Cell, notify: Notify) -> CellResult:
    try:
        result = pipeline.build(replace(cell.request, cache_only=True), notify)
    except ApexBuildError as error:
        if error.finding.id == "cache-miss":
            return CellResult(cell, "pending")
        raise
    return CellResult(cell, "cached", result.wheel)


def _build(cell: Cell, notify: Notify) -> CellResult:
    result = pipeline.build(cell.request, notify)
    status: Status = "cached" if result.cache == "hit" else "built"
    return CellResult(cell, status, result.wheel, compiled=result.compiled)


def _excuse_missing_extensions(reports: list[CellResult]) -> list[CellResult]:
    """An extension that another cell's revision has is no typing mistake: this one lacks it."""
    offered = {r.cell.values.get("ext") for r in reports if r.status in ("cached", "pending")}
    return [
        replace(r, status="skipped")
        if r.error and r.error.id == "unknown-extension" and r.cell.values.get("ext") in offered
        else r
        for r in reports
    ]
