"""`apex-build verify WHEEL`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from apex_build.api import verify
from apex_build.cli.build import check_lines
from apex_build.cli.flags import option_values
from apex_build.cli.outcome import Outcome
from apex_build.cli.repeats import AddUp
from apex_build.core.events import LISTENER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheel", type=Path, metavar="WHEEL")
    parser.add_argument("--python", metavar="PATH", help="the interpreter or environment")
    parser.add_argument(
        "--arch", action=AddUp, metavar="auto|LIST", help="the GPUs that it must run on"
    )
    parser.add_argument(
        "--ext", action=AddUp, metavar="LIST", help="the extensions that it must hold"
    )
    parser.add_argument("--offline", action="store_true", default=None, help="download nothing")


def run(args: argparse.Namespace) -> Outcome:
    verdict = verify(args.wheel, **option_values(args), on_event=LISTENER.get())
    data = {"wheel": str(args.wheel), "checks": [asdict(check) for check in verdict.checks]}
    return Outcome(data, "\n".join(check_lines(verdict.checks)), status=int(not verdict.ok))
