"""`apex-build selftest`"""

import argparse
from dataclasses import replace

from apex_build.cli.build import report
from apex_build.cli.flags import add_build_options, option_values
from apex_build.cli.outcome import Outcome
from apex_build.pipeline.options import Request
from apex_build.pipeline.selftest import selftest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser, without=("package", "source", "ref", "project", "install"))


def run(args: argparse.Namespace) -> Outcome:
    # Not in dist itself, where `pip install dist/*.whl` would take the sample for apex.
    result = selftest(Request.parse({"out": "dist/selftest", **option_values(args)}))
    # A build keeps a wheel that a broken torch could not import. A selftest has not passed then.
    failed = any(
        check.status == "failed" or (check.name, check.status) == ("imports", "skipped")
        for check in result.checks
    )
    return replace(report(result), status=int(failed))
