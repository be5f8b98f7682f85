"""Shows events on stderr: a live progress bar on a terminal, regular lines anywhere else."""

import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TextIO

from apex_build.cli.outcome import printable
from apex_build.cli.terminal import console, write
from apex_build.core.events import Caution, Detail, Event, Note, Progress, Step

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_SECONDS_BETWEEN_BYTE_LINES = 10
_SECONDS_OF_SILENCE = 20.0  # after which a log gets a line, whatever the step


class Display:
    def __init__(
        self,
        *,
        quiet: bool,
        verbose: bool,
        stream: TextIO | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._stream = stream or sys.stderr
        self._quiet = quiet
        self._verbose = verbose
        self._bar: Bar | None = None
        self._last_done: int | None = None
        self._clock = clock
        self._last_progress_at = -math.inf
        self._last_line_at = self._step_began_at = clock()
        self._progress: Progress | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> "Display":
        if not self._quiet and self._stream and not self._stream.isatty():
            threading.Thread(target=self._keep_alive, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed.set()
            self._close_bar()

    def show(self, event: Event) -> None:
        with self._lock:
            self._show(event)

    def _keep_alive(self) -> None:
        with suppress(OSError):  # nobody reads the log any more
            while not self._closed.wait(self.break_silence()):
                pass

    def break_silence(self) -> float:
        """Write a line if there has been none for too long. Return the seconds until one is due."""
        with self._lock:
            if (
                self._clock() >= self._last_line_at + _SECONDS_OF_SILENCE
                and not self._closed.is_set()
            ):
                parts = [f"still working after {_minutes(self._clock() - self._step_began_at)}"]
                if self._progress and self._progress.done != self._progress.total:
                    parts.append(_describe(replace(self._progress, seconds_left=None)))
                self._print("; ".join(parts))
            return self._last_line_at + _SECONDS_OF_SILENCE - self._clock()

    def _show(self, event: Event) -> None:
        match event:
            case Caution(text):
                self._print(f"warning: {text}", indent="")
            case _ if self._quiet:
                pass
            case Step(_, text):
                self._close_bar()
                self._step_began_at, self._progress = self._clock(), None
                self._print(f"==> {text}", indent="")
            case Note(text):
                self._print(text)
            case Detail(text) if self._verbose:
                self._print(text)
            case Progress() if self._stream.isatty():
                self._draw(event)
            case Progress():
                self._write_line(event)

    def _print(self, text: str, indent: str = "    ") -> None:
        write(self._stream, text, indent)
        self._last_line_at = self._clock()

    def _write_line(self, progress: Progress) -> None:
        self._progress = progress
        recent = self._clock() - self._last_progress_at < _SECONDS_BETWEEN_BYTE_LINES
        if progress.done == self._last_done or (progress.unit != "files" and recent):
            return
        self._last_done, self._last_progress_at = progress.done, self._clock()
        self._print(_describe(progress))

    def _draw(self, progress: Progress) -> None:
        if not self._bar:
            self._bar = _open_bar(self._stream)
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


def _open_bar(stream: TextIO) -> "Bar":
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar
    from rich.table import Column

    text = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    bar = Bar(
        TextColumn("   "),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=text),
        console=console(stream),
        transient=True,
        expand=True,
        refresh_per_second=2,
    )
    bar.add_task("")
    bar.start()
    return bar


def _describe(progress: Progress) -> str:
    parts = [f"{progress.done}/{progress.total} {progress.unit}"]
    if progress.seconds_left is not None:
        parts.append(f"about {_minutes(progress.seconds_left)} left")
    if progress.running:
        parts.append(f"running: {', '.join(progress.running)}")
    return "; ".join(parts)


def _minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
