"""Progress on a terminal, and signs of life in a log."""

import subprocess
import sys
import threading

from apex_build.cli import display
from apex_build.cli.display import Display
from apex_build.core.events import Detail, Note, Progress, Step
from support.terminal import on_terminal, uncoloured


def test_progress_on_a_terminal_keeps_stdout_clean():
    code = (
        "from apex_build.cli.display import *\n"
        "with Display(quiet=False, verbose=False) as display:\n"
        "    display.show(Progress(1, 2, running=('[bold]a.cu',)))\n"
        "    display.show(Caution('take\\x1b[2J care'))\n"
    )
    run = on_terminal([sys.executable, "-c", code], stdout=subprocess.PIPE).succeeded()
    shown = uncoloured(run.stderr)
    assert run.stdout == ""
    assert "1/2 files; running: [bold]a.cu" in shown
    assert "warning: take care" in shown


def test_a_log_gets_a_line_whenever_it_has_been_silent(capsys):
    now = 0
    log = Display(quiet=False, verbose=False, clock=lambda: now)
    events = {
        5: Step("source", "Fetching"),
        30: Note("Waiting for somebody"),
        60: Step("compile", "Compiling"),
        61: Progress(1, 9, running=("a.cu",), seconds_left=70),
        70: Detail("not shown"),
        75: Progress(1, 9, running=("b.cu",)),
    }
    for now in range(110):
        if now in events:
            log.show(events[now])
        assert 0 < log.break_silence() <= 30
    assert capsys.readouterr().err.splitlines() == [
        "==> Fetching",
        "    still working after 0:20",
        "    Waiting for somebody",
        "    still working after 0:45",
        "==> Compiling",
        "    1/9 files; about 1:10 left; running: a.cu",
        "    still working after 0:21; 1/9 files; running: b.cu",
        "    still working after 0:41; 1/9 files; running: b.cu",
    ]


def test_those_lines_come_by_themselves_until_the_end_and_never_if_quiet(monkeypatch):
    lines = threading.Semaphore(0)
    monkeypatch.setattr(display, "_SECONDS_OF_SILENCE", 0.001)
    monkeypatch.setattr(display, "write", lambda *_: lines.release())
    before = set(threading.enumerate())
    with Display(quiet=True, verbose=False):
        assert set(threading.enumerate()) <= before
    with Display(quiet=False, verbose=False):
        (thread,) = set(threading.enumerate()) - before
        assert all(lines.acquire(timeout=60) for _ in range(3))
    thread.join(60)
    assert not thread.is_alive()
