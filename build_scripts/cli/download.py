"""`apex-build download`"""

import argparse

from apex_build.cli.flags import add_build_options, build_request
from apex_build.cli.outcome import Commands, Outcome
from apex_build.core.events import Step, notify


def add_parser(commands: Commands, common: argparse.ArgumentParser) -> None:
    summary = "get all that a build needs, so that it then works with --offline"
    parser = commands.add_parser("download", parents=[common], help=summary, description=summary)
    add_build_options(parser, without=("install", "rebuild", "cache_only", "dry_run"))
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> Outcome:
    from apex_build.core import home
    from apex_build.pipeline import build as pipeline

    result = pipeline.download(build_request(args))
    notify(Step("done", f"All is in {home.root()}. The same build now works with --offline."))
    return Outcome(result.to_json())
