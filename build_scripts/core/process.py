"""The one place that runs other programs. No shell is involved, and no child outlives a call."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from apex_build.core.secrets import mask

NOT_STARTED = 127
_KEPT_LINES = 20_000
_GRACE_SECONDS = 3


@dataclass(frozen=True)
class Completed:
    status: int
    output: str  # stdout and stderr together; only the last lines of a very long run
    timed_out: bool = False
    peak_bytes: int = field(default=0, compare=False)  # of its largest process; 0 on Windows

    @property
    def ok(self) -> bool:
        return self.status == 0

    def tail(self, count: int = 6) -> tuple[str, ...]:
        """Return the last lines, as evidence for an error."""
        return tuple(line.rstrip() for line in self.output.splitlines() if line.strip())[-count:]


class Group:
    """The programs that several threads are running, which one call ends."""

    def __init__(self) -> None:
        self._children: weakref.WeakSet[subprocess.Popen[str]] = weakref.WeakSet()
        self._has_ended = False
        self._lock = threading.Lock()

    def add(self, child: "subprocess.Popen[str]") -> None:
        with self._lock:
            self._children.add(child)
            if self._has_ended:
                _end(child)

    def end(self) -> None:
        with self._lock:
            self._has_ended = True
            for child in [child for child in self._children if child.returncode is None]:
                _end(child)


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    on_line: Callable[[str], None] | None = None,
    timeout: float | None = None,
    group: Group | None = None,
) -> Completed:
    """Run `command` to its end. A program that cannot be started gives status NOT_STARTED.

    Its output is appended to `log` without secrets. `on_line` and the result get it unchanged,
    since it may be data, such as the commands that nvcc would run.
    """
    argv = [os.fspath(part) for part in command]
    try:
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Completed(NOT_STARTED, f"cannot run {argv[0]}: {error.strerror}")

    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _end(child)

    timer = threading.Timer(timeout, expire) if timeout else None
    try:
        if group:
            group.add(child)
        if timer:
            timer.start()
        output = _relay(child, argv, log, on_line)
        status, peak = _wait(child)
        return Completed(status, output, expired.is_set(), peak)
    except BaseException:
        _end(child)
        raise
    finally:
        if timer:
            timer.cancel()


def _relay(
    child: "subprocess.Popen[str]",
    argv: list[str],
    log: Path | None,
    on_line: Callable[[str], None] | None,
) -> str:
    assert child.stdout
    lines: deque[str] = deque(maxlen=_KEPT_LINES)
    with (
        child.stdout,
        log.open("a", buffering=1, encoding="utf-8", errors="replace")
        if log
        else nullcontext() as file,
    ):
        if file:
            file.write(f"$ {mask(shlex.join(argv))}\n")
        for line in child.stdout:
            lines.append(line)
            if file:
                file.write(mask(line))
            if on_line:
                on_line(line.rstrip("\n"))
    return "".join(lines)


def _wait(child: "subprocess.Popen[str]") -> tuple[int, int]:
    """Return a child's status and its peak of memory, which is at least this process's."""
    if sys.platform == "linux":
        with suppress(ChildProcessError):  # another thread has ended it
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = code = os.waitstatus_to_exitcode(status)
            return code, usage.ru_maxrss * 1024
    return child.wait(), 0


def _end(child: "subprocess.Popen[str]") -> None:
    """End a child and all that it started: politely first, so that compilers clean up."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    else:
        _signal_session(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        _signal_session(child.pid, signal.SIGKILL)
    child.wait()


def _signal_session(leader: int, number: int) -> None:
    """Signal every process of a session. killpg would miss ninja's compilers' own groups."""
    with suppress(OSError):
        os.killpg(leader, number)
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), number)
