"""`apex-build patch TREE`: applies the rules in place, or shows what they would change."""

import argparse
from dataclasses import asdict
from pathlib import Path

from apex_build.cli.outcome import Outcome, table
from apex_build.core.events import Caution, Note, notify
from apex_build.packages.apex.patching import RuleResult, patch, rules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tree", type=Path, nargs="?", default=Path(), metavar="TREE", help="default: this folder")
    add("--diff", action="store_true", help="print the changes, and make none")
    add("--check", action="store_true", help="make no change, and exit with 1 if one is needed")
    add("--list", action="store_true", help="describe the rules")
    add("--only", action="append", default=[], metavar="RULE", help="apply just this; repeatable")
    add("--skip", action="append", default=[], metavar="RULE", help="leave this out; repeatable")
    add("--allow-cuda-minor-mismatch", action="store_true", help="also apply cuda-minor-check")


def run(args: argparse.Namespace) -> Outcome:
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


def _row(result: RuleResult) -> tuple[str, str, str]:
    more = f" and {len(result.files) - 1} more" if len(result.files) > 1 else ""
    return result.rule, result.status, "".join(result.files[:1]) + more


def _list_rules() -> Outcome:
    data = [{"rule": r.name, "summary": r.summary, "opt_in": r.opt_in} for r in rules()]
    rows = ((r.name, r.summary + " (on request only)" * r.opt_in) for r in rules())
    return Outcome({"rules": data}, table(("rule", "what it does"), rows))
