"""`apex-build [build] [WHAT...]`"""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from apex_build.cli.flags import add_build_options, build_request, option_values
from apex_build.cli.outcome import Outcome
from apex_build.core.errors import InputError
from apex_build.core.events import Note, notify
from apex_build.core.record import Check
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.results import BuildResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "a name with a version, or a folder, archive or git URL, which is searched"
    parser.add_argument("what", nargs="*", metavar="WHAT", help=what)
    file = "the extensions in a requirements file, pyproject.toml or environment.yml"
    parser.add_argument("-r", dest="files", action="append", type=Path, metavar="FILE", help=file)
    add_build_options(parser)


def run(args: argparse.Namespace) -> Outcome:
    if not (args.what or args.files):
        request = build_request(args)
        for folder in filter(Path.is_dir, request.project):
            command = shlex.join(["apex-build", "install", str(folder)])
            notify(Note(f"--for builds apex alone. `{command}` builds all of its extensions."))
        return report(pipeline.build(request))
    values = option_values(args)
    flags = {name for name in values if getattr(args, name)}
    if "package" in flags:
        raise InputError("usage", "WHAT and --package exclude each other.", "Leave one out.")
    from apex_build.pipeline.matrix.packages import build_all

    results = build_all(args.what, args.files or (), values, flags)
    if isinstance(results, BuildResult):
        return report(results)
    from apex_build.cli.matrix import summary

    outcome, for_pip = summary(results[0]), results[1]
    left = f"\n\nLeft for pip: {shlex.join(for_pip)}" * bool(for_pip)
    return Outcome({**outcome.data, "for_pip": for_pip}, outcome.text + left, outcome.status)


def report(result: BuildResult) -> Outcome:
    if result.wheel:
        for line in check_lines(result.checks):
            notify(Note(line))
    return Outcome(result.to_json(), str(result.wheel or "\n".join(result.plan)))


def check_lines(checks: Sequence[Check]) -> list[str]:
    return [f"{check.status:<7}  {check.name:<11}  {check.detail}" for check in checks]
