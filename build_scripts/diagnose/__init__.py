"""Find the root cause of a failure in its log, without torch, GPU or network.

A log goes through log_file, cleanup, scanner and ranking. The known faults are in catalog/.
"""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from apex_build.core.errors import Finding, InputError
from apex_build.core.target import Interpreter
from apex_build.diagnose.log_file import read_blocks
from apex_build.diagnose.patterns import Match
from apex_build.diagnose.ranking import Report, rank_matches
from apex_build.diagnose.scanner import Scanner

Log = str | Path | BinaryIO


def explain(*logs: Log) -> tuple[Finding, ...]:
    """Return the findings in the logs of one failure, root cause first; () if none is known.

    A log is a path or a binary stream. Raises InputError if one is unreadable or all are empty.
    """
    return examine(logs).findings


def explain_text(
    text: str, interpreter: Interpreter | None = None, package: str = "apex"
) -> tuple[Finding, ...]:
    """Explain a log in memory. With `interpreter`, every error counts as the package's there."""
    given = {}
    if interpreter:
        target, path = interpreter.target, str(interpreter.executable)
        given = {"python_path": path, "python": target.python, "torch": target.torch_series}
        given |= {"owner": package, "cuda": target.cuda or ""}
    return rank_matches([*Scanner().scan([text])], ["the log"], given).findings


def examine(logs: Sequence[Log]) -> Report:
    """Like `explain`, but return the notes too."""
    scanner, matches = Scanner(), list[Match]()
    names = [os.fspath(log) if isinstance(log, str | Path) else "the input" for log in logs]
    for number, log in enumerate(logs):
        try:
            with open(log, "rb") if isinstance(log, str | Path) else nullcontext(log) as stream:
                matches += scanner.scan(read_blocks(stream, names[number]), number)
        except OSError as error:
            raise InputError(
                "log-unreadable",
                f"Cannot read {names[number]}: {error.strerror or error}.",
                "Name the file that holds the output, or pipe it to `apex-build explain -`.",
            ) from error
    if not scanner.has_text:
        raise InputError(
            "log-empty",
            f"There is nothing in {' or '.join(names) or 'the log'}.",
            "Errors go to stderr, so save both streams: COMMAND > build.log 2>&1",
        )
    return rank_matches(matches, names, {})
