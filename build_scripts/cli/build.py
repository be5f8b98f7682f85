"""`apex-build [build] [WHAT...]`"""

import argparse
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_build.cli import slurm_flags
from apex_build.cli.flags import add_build_options, build_request, option_values
from apex_build.cli.outcome import Outcome
from apex_build.core.errors import InputError
from apex_build.core.events import Note, notify
from apex_build.core.record import Check
from apex_build.core.shard import MOST_SHARDS
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.results import BuildResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "a name with a version, or a folder, archive or git URL, which is searched"
    parser.add_argument("what", nargs="*", metavar="WHAT", help=what)
    file = "the extensions in a requirements file, pyproject.toml or environment.yml"
    parser.add_argument("-r", dest="files", action="append", type=Path, metavar="FILE", help=file)
    add_build_options(parser)
    slurm = slurm_flags.add_group(parser)
    slurm.add_argument("--executor", choices=("local", "slurm"), help="default: local")
    slurm.add_argument("--shards", type=int, metavar="N", help="jobs that compile side by side")


def run(args: argparse.Namespace) -> Outcome:
    on_slurm = _slurm_builder(args)
    if not (args.what or args.files):
        request = build_request(args)
        for folder in filter(Path.is_dir, request.project):
            command = shlex.join(["apex-build", "install", str(folder)])
            notify(Note(f"--for builds apex alone. `{command}` builds all of its extensions."))
        if on_slurm:
            return report(on_slurm({**option_values(args), "ext": request.ext}))
        return report(pipeline.build(request))
    values = option_values(args)
    flags = {name for name in values if getattr(args, name)}
    if "package" in flags:
        raise InputError("usage", "WHAT and --package exclude each other.", "Leave one out.")
    from apex_build.pipeline.matrix.packages import build_all, build_here

    results = build_all(args.what, args.files or (), values, flags, on_slurm or build_here)
    if isinstance(results, BuildResult):
        return report(results)
    from apex_build.cli.matrix import summary

    outcome, for_pip = summary(results[0]), results[1]
    left = f"\n\nLeft for pip: {shlex.join(for_pip)}" * bool(for_pip)
    return Outcome({**outcome.data, "for_pip": for_pip}, outcome.text + left, outcome.status)


def _slurm_builder(args: argparse.Namespace) -> Callable[[Mapping[str, Any]], BuildResult] | None:
    """With --executor slurm, return what builds one package from the values of its options."""
    fix = "Add --executor slurm. Elsewhere, use --shard I/N."
    if not slurm_flags.is_chosen(args, "--shards", args.shards, fix):
        return None
    if args.shard or not 1 <= (shards := 1 if args.shards is None else args.shards) <= MOST_SHARDS:
        cause = f"--executor slurm takes --shards from 1 to {MOST_SHARDS}, and no --shard."
        raise InputError("usage", cause, "Give one such as --shards 8.")
    from apex_build.pipeline.matrix.sbatch import Resources
    from apex_build.pipeline.matrix.slurm import build_in_shards

    resources = Resources(args.partition, args.time, args.memory)
    return lambda values: build_in_shards(values, resources, shards)


def report(result: BuildResult) -> Outcome:
    if result.wheel:
        for line in check_lines(result.checks):
            notify(Note(line))
    return Outcome(result.to_json(), str(result.wheel or "\n".join(result.plan)))


def check_lines(checks: Sequence[Check]) -> list[str]:
    return [f"{check.status:<7}  {check.name:<11}  {check.detail}" for check in checks]
