"""The root cause of a failure, from its log. Needs no torch, GPU or network."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from apex_build.apex.diagnose.cleanup import clean
from apex_build.apex.diagnose.log_file import read_blocks
from apex_build.apex.diagnose.ranking import SIGNS, Report, weigh
from apex_build.apex.diagnose.scanner import Scanner
from apex_build.core.errors import Finding, InputError
from apex_build.core.target import Interpreter

__all__ = ["Report", "examine", "explain", "explain_text"]

Log = str | Path | BinaryIO


def explain(*logs: Log) -> tuple[Finding, ...]:
    """What went wrong in these logs of one failure, root cause first; () if nothing is known.

    A log is a path or a binary stream. Raises InputError if one is unreadable or all are empty.
    """
    return examine(logs).findings


def explain_text(text: str, interpreter: Interpreter | None = None) -> tuple[Finding, ...]:
    """The same for output that is in memory.

    With `interpreter`, it is from a build or import of apex there, whichever packages it names.
    """
    scanner = Scanner(SIGNS)
    scanner.scan(clean([text]), 0)
    return weigh(scanner.sightings, ["the log"], _facts_of(interpreter)).findings


def _facts_of(interpreter: Interpreter | None) -> dict[str, str]:
    if not interpreter:
        return {}
    return {
        "python_path": str(interpreter.executable),
        "python": interpreter.target.python,
        "torch": interpreter.target.torch_series,
    }


def examine(logs: Sequence[Log]) -> Report:
    scanner = Scanner(SIGNS)
    names = [_name(log) for log in logs]
    has_text = False
    for number, log in enumerate(logs):
        with _opened(log) as stream:
            has_text |= scanner.scan(clean(read_blocks(stream, names[number])), number)
    if not has_text:
        raise InputError(
            "log-empty",
            f"There is nothing in {' or '.join(names) or 'the log'}.",
            "Errors go to stderr, so save both streams: COMMAND > build.log 2>&1",
        )
    return weigh(scanner.sightings, names, {})


def _name(log: Log) -> str:
    return os.fspath(log) if isinstance(log, str | Path) else "the input"


@contextmanager
def _opened(log: Log) -> Iterator[BinaryIO]:
    try:
        with open(log, "rb") if isinstance(log, str | Path) else nullcontext(log) as stream:
            yield stream
    except OSError as error:
        raise InputError(
            "log-unreadable",
            f"Cannot read {_name(log)}: {error.strerror or error}.",
            "Name the file that holds the output, or pipe it to `apex-build explain -`.",
        ) from error
