"""`apex-build download`"""

import argparse

from apex_build.cli.flags import add_build_options, build_request
from apex_build.cli.outcome import Outcome
from apex_build.core import home
from apex_build.core.events import Step, notify
from apex_build.pipeline import build as pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser, without=("install", "rebuild", "cache_only", "dry_run", "shard"))


def run(args: argparse.Namespace) -> Outcome:
    result = pipeline.download(build_request(args))
    notify(Step("done", f"All is in {home.root()}. The same build now works with --offline."))
    return Outcome(result.to_json())
