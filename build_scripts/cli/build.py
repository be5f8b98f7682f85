"""`apex-build [build]`"""

import argparse
from collections.abc import Sequence

from apex_build.cli.flags import add_build_options, build_request
from apex_build.cli.outcome import Outcome
from apex_build.core.events import Note, notify
from apex_build.core.record import Check
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.results import BuildResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)


def run(args: argparse.Namespace) -> Outcome:
    return report(pipeline.build(build_request(args)))


def report(result: BuildResult) -> Outcome:
    if result.wheel:
        for line in check_lines(result.checks):
            notify(Note(line))
    return Outcome(result.to_json(), str(result.wheel or "\n".join(result.plan)))


def check_lines(checks: Sequence[Check]) -> list[str]:
    return [f"{check.status:<7}  {check.name:<11}  {check.detail}" for check in checks]
