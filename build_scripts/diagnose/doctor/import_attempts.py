"""Import torch and apex, and load compiled files, in a child process, which may crash or hang."""

import json
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from apex_build.core import process
from apex_build.toolchain.python.interpreter import script_command

_MARK = "@apex-build "
_START_SECONDS = 10
_WATCHDOG = re.compile(r"^Timeout \(\d+:\d\d:\d\d", re.MULTILINE)


@dataclass(frozen=True)
class ImportAttempt:
    name: str
    result: Literal["imports", "raises", "crashes", "hangs"]
    output: str = ""  # the traceback, or the output of a process that crashed or hung
    verb: str = "fails"  # what `import NAME` does, unless it is ok
    distributed: bool | None = None  # torch only

    @property
    def ok(self) -> bool:
        return self.result == "imports"


def try_imports(python: Path, names: Sequence[str], seconds: float) -> dict[str, ImportAttempt]:
    """Import torch, then each of `names`. After a crash or hang, go on in a new process."""
    attempts: dict[str, ImportAttempt] = {}
    pending = list(names)
    while True:
        for attempt in _run(python, ["torch", *pending], seconds):
            attempts[attempt.name] = attempt
        pending = [name for name in pending if name not in attempts]
        hangs = sum(attempt.result == "hangs" for attempt in attempts.values())
        if not pending or attempts["torch"].result in ("crashes", "hangs") or hangs > 1:
            return attempts


def _run(python: Path, names: list[str], seconds: float) -> list[ImportAttempt]:
    request = {"modules": names, "seconds": seconds, "mark": _MARK}
    completed = process.run(
        script_command(python, "inspect_imports", request),
        timeout=_START_SECONDS
        + seconds * (len(names) + 2),  # the script's own watchdog comes first
    )
    _, *reports = completed.output.split(f"\n{_MARK}")
    attempts = [ImportAttempt(**json.loads(report.partition("\n")[0])) for report in reports]
    unreported = [name for name in names if name not in {attempt.name for attempt in attempts}]
    if unreported:
        output = reports[-1].partition("\n")[2] if reports else completed.output
        attempts.append(_crash_or_hang(unreported[0], output, completed))
    return attempts


def _crash_or_hang(name: str, output: str, completed: process.Completed) -> ImportAttempt:
    if completed.timed_out or _WATCHDOG.search(output):
        return ImportAttempt(name, "hangs", output, "hangs")
    signals = {-number: number.name for number in signal.Signals}
    ending = signals.get(completed.status, f"status {completed.status}")
    return ImportAttempt(name, "crashes", output, f"ends Python with {ending}")
