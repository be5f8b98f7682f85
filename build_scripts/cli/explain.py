"""`apex-build explain`: the root cause in a log, and the fix."""

import argparse
import sys
from typing import BinaryIO

from apex_build.cli.outcome import Outcome, render_finding
from apex_build.core.errors import InputError
from apex_build.core.events import Note, notify
from apex_build.diagnose import examine

_NOTHING_KNOWN = (
    "No known cause in this log lies with a torch extension. If it is an excerpt, give the whole "
    "output: the first error counts, not the last. `apex-build doctor` checks the environment."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Find the root cause in the log of a failed build, import or run."
    parser.epilog = "Exit status: 1 if there is a finding, else 0."
    parser.set_defaults(no_config=True)  # no setting bears on it
    parser.add_argument(
        "logs",
        nargs="*",
        default=["-"],
        metavar="LOG",
        help="files of one failure, plain or gzipped; - or none reads standard input",
    )


def run(args: argparse.Namespace) -> Outcome:
    report = examine([_standard_input() if log == "-" else log for log in args.logs])
    data = {"findings": [finding.to_json() for finding in report.findings], "notes": report.notes}
    if not report.findings:
        return Outcome(data, "\n".join([*report.notes, _NOTHING_KNOWN]))
    return Outcome(data, "\n\n".join(map(render_finding, report.findings)), status=1)


def _standard_input() -> BinaryIO:
    if not sys.stdin:
        fix = "Name the file that holds the output: apex-build explain LOG"
        raise InputError("log-unreadable", "Standard input is closed.", fix)
    if sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        notify(Note(f"Paste the log, then press {end} on a line of its own."))
    return sys.stdin.buffer
