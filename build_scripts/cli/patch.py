"""`apex-build patch TREE`: applies the rules in place, or shows what they would change."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from apex_build.cli.outcome import Commands, Outcome, table
from apex_build.core.events import Caution, Note, notify

if TYPE_CHECKING:
    from apex_build.packages.apex.patching import RuleResult


def add_parser(commands: Commands, common: argparse.ArgumentParser) -> None:
    summary = "repair a source tree, or an installed apex package, in place"
    parser = commands.add_parser("patch", parents=[common], help=summary, description=summary)
    add = parser.add_argument
    add("tree", type=Path, nargs="?", default=Path(), metavar="TREE", help="default: this folder")
    add("--diff", action="store_true", help="print the changes, and make none")
    add("--check", action="store_true", help="make no change, and exit with 1 if one is needed")
    add("--list", action="store_true", help="describe the rules")
    add("--only", action="append", default=[], metavar="RULE", help="apply just this; repeatable")
    add("--skip", action="append", default=[], metavar="RULE", help="leave this out; repeatable")
    add("--allow-cuda-minor-mismatch", action="store_true", help="also apply cuda-minor-check")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> Outcome:
    from apex_build.packages.apex.patching import patch

    if args.list:
        return _list_rules()
    write = not (args.diff or args.check)
    report = patch(
        args.tree,
        only=_names(args.only),
        skip=_names(args.skip),
        allow_cuda_minor_mismatch=args.allow_cuda_minor_mismatch,
        write=write,
    )
    unmatched = [(result.rule, place) for result in report.results for place in result.unmatched]
    for rule, place in unmatched:
        notify(Caution(f"The rule {rule} could not repair {place}"))
    status = int(bool(unmatched) or (args.check and report.changed))
    data = {"patches": [asdict(result) for result in report.results]}
    if args.diff:
        return Outcome({**data, "diff": report.diff}, report.diff, status, verbatim=True)
    if report.changed and not write:
        notify(Note("Nothing was written. Without --check, this is what would be applied."))
    return Outcome(data, table(("rule", "status", "files"), map(_row, report.results)), status)


def _names(options: list[str]) -> list[str]:
    return [name.strip() for option in options for name in option.split(",")]


def _row(result: "RuleResult") -> tuple[str, str, str]:
    more = f" and {len(result.files) - 1} more" if len(result.files) > 1 else ""
    return result.rule, result.status, "".join(result.files[:1]) + more


def _list_rules() -> Outcome:
    from apex_build.packages.apex.patching import rules

    data = [{"rule": r.name, "summary": r.summary, "opt_in": r.opt_in} for r in rules()]
    rows = ((r.name, r.summary + " (on request only)" * r.opt_in) for r in rules())
    return Outcome({"rules": data}, table(("rule", "what it does"), rows))
