"""Progress on a terminal."""

import os
import pty
import subprocess
import sys


def test_progress_on_a_terminal_keeps_stdout_clean():
    code = (
        "from apex_build.cli.display import *\n"
        "with Display(quiet=False, verbose=False) as display:\n"
        "    display.show(Progress(1, 2, running=('[bold]a.cu',)))\n"
        "    display.show(Caution('take\\x1b[2J care'))\n"
    )
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    done = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=terminal, env=env
    )
    shown = os.read(screen, 2**16).decode()
    assert (done.returncode, done.stdout) == (0, b"")
    assert "1/2 files; running: [bold]a.cu" in shown
    assert "warning: take care" in shown
