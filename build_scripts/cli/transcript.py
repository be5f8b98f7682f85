"""Keeps a build's progress where its user can find it, although an installer hides our output."""

import os
import shlex
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from apex_build.cli.display import Display
from apex_build.cli.outcome import render_finding
from apex_build.core import home
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import LISTENER, Event, listening

# uv redraws its spinner over the last lines of the terminal, so it is given empty ones. The bars
# of many downloads may still erase the first announcement. A hit ends before that.
_ANNOUNCED_AFTER_SECONDS = (5.0, 120.0)
_ROOM_FOR_SPINNER = "\n" * 4


@contextmanager
def transcribed(package: str) -> Iterator[None]:
    """Copy the block's events into a log. If it takes a while, name that log on the terminal."""
    try:
        log = home.new_log()
    except OSError:  # a hit needs no home that can be written to
        yield
        return
    outer = LISTENER.get()
    with ExitStack() as stack:
        file = stack.enter_context(log.open("a", encoding="utf-8", errors="replace"))
        print(f"$ apex-build backend wheel  # for {package}", file=file, flush=True)
        display = stack.enter_context(Display(quiet=False, verbose=False, stream=file))

        def show(event: Event) -> None:
            outer(event)
            display.show(event)

        link = _linked(log, package)
        for seconds in _ANNOUNCED_AFTER_SECONDS:
            timer = threading.Timer(seconds, _announce, [package, link])
            stack.callback(timer.cancel)
            timer.start()
        try:
            with listening(show):
                yield
        except ApexBuildError as error:
            print(f"error: {render_finding(error.finding)}", file=file)
            raise
        print("==> Done", file=file)


def _linked(log: Path, package: str) -> Path:
    """Give the log a name that is known beforehand, for where there is no terminal."""
    link = log.with_name(f"installing-{package}.log")
    with suppress(OSError):
        if link.is_symlink():
            link.unlink()
        link.symlink_to(log.name)
        return link
    return log


def _announce(package: str, log: Path) -> None:
    is_windows = os.name == "nt"
    follow = f"Get-Content -Wait '{log}'" if is_windows else f"tail -f {shlex.quote(str(log))}"
    with suppress(OSError), open("CONOUT$" if is_windows else "/dev/tty", "w") as terminal:
        text = f"Building {package} may take minutes. To follow its progress:"
        terminal.write(f"\n{text}\n  {follow}\n{_ROOM_FOR_SPINNER}")
