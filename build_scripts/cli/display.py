"""Shows events on stderr: a live progress bar on a terminal, plain lines anywhere else."""

import sys
import time
from typing import TYPE_CHECKING

from apex_build.cli.outcome import printable
from apex_build.core.events import Caution, Detail, Event, Note, Progress, Step
from apex_build.core.text import redact

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_SECONDS_BETWEEN_BYTE_LINES = 10


class Display:
    def __init__(self, *, quiet: bool, verbose: bool) -> None:
        self._quiet = quiet
        self._verbose = verbose
        self._bar: Bar | None = None
        self._last_done: int | None = None
        self._last_line_at = 0.0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *error: object) -> None:
        self._close_bar()

    def show(self, event: Event) -> None:
        match event:
            case Caution(text):
                self._print(f"warning: {text}")
            case _ if self._quiet:
                pass
            case Step(_, text):
                self._close_bar()
                self._print(f"==> {text}")
            case Note(text):
                self._print(f"    {text}")
            case Detail(text) if self._verbose:
                self._print(f"    {text}")
            case Progress() if sys.stderr.isatty():
                self._draw(event)
            case Progress():
                self._write_line(event)

    def _print(self, text: str) -> None:
        # While the bar is live, rich has replaced sys.stderr and prints above the bar.
        print(printable(redact(text)), file=sys.stderr, flush=True)

    def _write_line(self, progress: Progress) -> None:
        recent = time.monotonic() - self._last_line_at < _SECONDS_BETWEEN_BYTE_LINES
        if progress.done == self._last_done or (progress.unit != "files" and recent):
            return
        self._last_done, self._last_line_at = progress.done, time.monotonic()
        self._print(f"    {_describe(progress)}")

    def _draw(self, progress: Progress) -> None:
        if not self._bar:
            self._bar = _open_bar()
        self._bar.update(
            self._bar.task_ids[0],
            completed=progress.done,
            total=progress.total or None,
            description=printable(_describe(progress)),
        )

    def _close_bar(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._last_done = None


def _open_bar() -> "Bar":
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar
    from rich.table import Column

    text = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    bar = Bar(
        TextColumn("   "),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=text),
        console=Console(stderr=True),
        transient=True,
        expand=True,
        refresh_per_second=2,
    )
    bar.add_task("")
    bar.start()
    return bar


def _describe(progress: Progress) -> str:
    if progress.unit == "bytes":
        parts = [f"{progress.done / 1e6:.0f}/{progress.total / 1e6:.0f} MB"]
    else:
        parts = [f"{progress.done}/{progress.total} {progress.unit}"]
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        parts.append(f"about {minutes}:{seconds:02} left")
    if progress.running:
        parts.append(f"running: {', '.join(progress.running)}")
    return "; ".join(parts)
