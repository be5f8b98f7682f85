"""Runs a program on a terminal of 80 columns."""

import os
import pty
import re
import subprocess
from contextlib import suppress

from support.runs import Run


def on_terminal(command, env=os.environ, stdout=None, **variables):
    """Return a Run whose stderr is all that the terminal got, also through /dev/tty."""
    screen, terminal = pty.openpty()
    kept = {name: value for name, value in env.items() if "COLOR" not in name}
    child = subprocess.Popen(
        ["setsid", "--ctty", "--wait", *command],
        stdin=terminal,
        stdout=stdout or terminal,
        stderr=terminal,
        env={**kept, "TERM": "xterm", "COLUMNS": "80", **variables},
        text=True,
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as stream:  # EIO is its end
        while data := stream.read(4096):
            shown += data
    piped = child.communicate()[0] or ""
    return Run(child.returncode, piped, shown.decode().replace("\r\n", "\n"))


def uncoloured(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
