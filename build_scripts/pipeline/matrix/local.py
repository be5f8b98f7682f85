"""Dry-runs and builds cells in this process. A failed cell does not stop the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from apex_build.core.errors import ApexBuildError, from_any_error
from apex_build.core.events import LISTENER, Caution, Event, Listener, Note, Step, listening, notify
from apex_build.core.text import counted, roughly
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.matrix.cell import Cell, CellResult, Status
from apex_build.pipeline.options import Request
from apex_build.pipeline.results import BuildResult


def dry_run_cells(cells: Sequence[Cell], *, shared: bool = False) -> list[CellResult]:
    """Find out which cells are cached, which cannot exist, and which are left to build.

    With `shared`, a wheel that has yet to reach a named cache does not count as cached.
    """
    notify(Step("survey", f"Looking at {counted(len(cells), 'cell')}"))
    with listening(_warnings_once()):
        step = partial(_dry_run, shared=shared)
        results = _skip_missing_extensions([try_cell(cell, step) for cell in cells])
    if all(result.status == "skipped" for result in results):
        notify(Caution("No cell of this matrix can be built."))
    if times := [result.estimated_seconds for result in results if result.estimated_seconds]:
        notify(Note(f"time: {roughly(sum(times))} for {counted(len(times), 'build')} in a row"))
    return results


def build_locally(cells: Sequence[Cell]) -> list[CellResult]:
    """Build the cells one at a time, since a single build uses every core."""
    results = fetch_cached(dry_run_cells(cells))
    pending = [index for index, result in enumerate(results) if result.status == "pending"]
    for number, index in enumerate(pending, 1):
        notify(Step("cell", f"Build {number} of {len(pending)}: {cells[index]}"))
        results[index] = announce(try_cell(cells[index], _build))
    return results


def fetch_cached(results: Sequence[CellResult]) -> list[CellResult]:
    """Copy the cached wheels out. A cell whose entry turns out to be damaged is pending again."""
    with listening(_warnings_once()):
        return [try_cell(r.cell, _fetch) if r.status == "cached" else r for r in results]


def try_cell(cell: Cell, step: Callable[[Cell], CellResult]) -> CellResult:
    try:
        return step(cell)
    except Exception as error:
        return CellResult.of_error(cell, from_any_error(error, "Build this cell alone").finding)


def announce(result: CellResult) -> CellResult:
    kind = Caution if result.status == "failed" else Note
    notify(kind(f"{result.cell}: {result.status}. {result.detail}"))
    return result


def _warnings_once() -> Listener:
    """Return a listener that passes on each distinct warning once, and nothing else."""
    given, outer = set[Event](), LISTENER.get()

    def show(event: Event) -> None:
        if isinstance(event, Caution) and event not in given:
            given.add(event)
            outer(event)

    return show


def _dry_run(cell: Cell, *, shared: bool) -> CellResult:
    events: list[Event] = []
    with listening(events.append):
        request = Request.parse(cell.values).with_variables()
    for event in events:  # the file does not show what a variable does to its cells
        notify(Caution(event.text) if isinstance(event, Note) else event)
    result = pipeline.build(replace(request, dry_run=True))
    is_cached = result.cache == "hit" and not (shared and result.missing_from)
    status: Status = "cached" if is_cached else "pending"
    return CellResult(cell, status, estimated_seconds=result.estimated_seconds)


def _fetch(cell: Cell) -> CellResult:
    try:
        return of_build(cell, pipeline.build(replace(cell.request, cache_only=True)))
    except ApexBuildError as error:
        if error.finding.id == "cache-miss":
            return CellResult(cell, "pending")
        raise


def _build(cell: Cell) -> CellResult:
    return of_build(cell, pipeline.build(cell.request))


def of_build(cell: Cell, result: BuildResult) -> CellResult:
    status: Status = "cached" if result.cache == "hit" else "built"
    return CellResult(cell, status, result.wheel, compiled=result.compiled)


def _skip_missing_extensions(results: list[CellResult]) -> list[CellResult]:
    """Skip a cell whose revision lacks an extension that another cell's has: it is no typo."""
    offered = {r.cell.values.get("ext") for r in results if r.status in ("cached", "pending")}
    return [
        replace(r, status="skipped")
        if r.error and r.error.id == "unknown-extension" and r.cell.values.get("ext") in offered
        else r
        for r in results
    ]
