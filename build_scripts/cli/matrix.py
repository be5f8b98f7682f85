"""`apex-build matrix FILE`: many builds, here, on Slurm, or as a job list for GitHub Actions."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from apex_build.cli import slurm_flags
from apex_build.cli.flags import add_build_options, option_values
from apex_build.cli.outcome import Outcome, render_finding, table
from apex_build.pipeline.matrix import expansion, github, local, schema, slurm
from apex_build.pipeline.matrix.cell import CellResult, distinguishing_keys
from apex_build.pipeline.matrix.sbatch import Resources
from apex_build.pipeline.options import OPTIONS

_SETTINGS = ("source", "jobs", "out", "cache")  # a flag for these overrides the file
_SWITCHES = ("rebuild", "offline", "dry_run")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a TOML file with a [matrix] table")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--executor", choices=("local", "slurm"), help="default: local")
    where.add_argument("--emit", choices=("github",), help="only print the uncached cells")
    slurm = slurm_flags.add_group(parser)
    slurm.add_argument("--partition", dest="queue", metavar="NAME", help="where the jobs run")
    add_build_options(parser, without=OPTIONS.keys() - {*_SETTINGS, *_SWITCHES})


def run(args: argparse.Namespace) -> Outcome:
    fix = "Add --executor slurm, or leave them out."
    on_slurm = slurm_flags.is_chosen(args, "--partition", args.queue, fix)
    base = option_values(args, OPTIONS.keys() - {"install", "cache_only", "shard"})
    given = {key: value for key in _SETTINGS if (value := getattr(args, key)) is not None}
    flags = {key: tuple(value) if key == "cache" else value for key, value in given.items()}
    cells = expansion.expand(schema.read(args.file), base, flags)
    if args.emit:
        results = local.dry_run_cells(cells, shared=True)
        outputs = github.job_list(results)
        lines = (f"{name}={json.dumps(value)}" for name, value in outputs.items())
        return Outcome(_data(results) | outputs, "\n".join(lines))
    if base.get("dry_run"):
        return summary(local.dry_run_cells(cells))
    if on_slurm:
        return summary(slurm.build_on_slurm(cells, Resources(args.queue, args.time, args.memory)))
    return summary(local.build_locally(cells))


def summary(results: Sequence[CellResult]) -> Outcome:
    """Report the failures, then one table."""
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    failures = [
        f"{result.cell}: {render_finding(result.error)}"
        for result in results
        if result.status == "failed" and result.error
    ]
    text = "\n\n".join([*failures, _table(results), tally])
    return Outcome(_data(results), text, status=1 if failures else 0)


def _table(results: Sequence[CellResult]) -> str:
    if any(result.cell.place for result in results):
        found = ([r.cell.shown("package"), r.cell.place, r.status, r.detail] for r in results)
        return table(["package", "found in", "status", "wheel, source or reason"], found)
    keys = distinguishing_keys([result.cell for result in results])
    rows = ([*(r.cell.shown(key) or "-" for key in keys), r.status, r.detail] for r in results)
    return table([*keys, "status", "wheel or reason"], rows)


def _data(results: Sequence[CellResult]) -> dict[str, object]:
    return {"cells": [result.to_json() for result in results]}
