"""`apex-build doctor`: what is wrong with this environment and its torch extensions."""

import argparse
import re

from apex_build.cli.flags import option_values
from apex_build.cli.outcome import Outcome, render_finding, table
from apex_build.core.errors import Finding
from apex_build.diagnose.doctor import Report, examine
from apex_build.diagnose.doctor.privacy import without_secrets, without_user

_LONGEST_TIMEOUT = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Inspect Python, torch, GPUs, compilers and the installed extensions. "
        "Changes nothing, and prints the commands that would."
    )
    parser.epilog = "Exit status: 1 if a problem was found, else 0."
    parser.add_argument("--python", metavar="PATH", help="the interpreter to inspect")
    parser.add_argument(
        "--markdown", action="store_true", help="for a bug report: without user names and tokens"
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="how long one import may take before it counts as hung (default: 60)",
    )


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not 0 < float(text) <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(f"give seconds, above 0 and up to {_LONGEST_TIMEOUT}")
    return float(text)


def run(args: argparse.Namespace) -> Outcome:
    options = option_values(args, ("python", "torch"))
    # Beside `torch`, `python` is the version of an environment that a build would download.
    python = args.python if "torch" in options else options.get("python")
    report = examine(python, args.timeout).edited(without_secrets)
    if args.markdown:
        report = report.edited(without_user)
    data = {
        "findings": [finding.to_json() for finding in report.findings],
        "environment": report.environment,
    }
    text = _markdown(report) if args.markdown else _plain(report)
    return Outcome(data, text, status=1 if report.findings else 0)


def _plain(report: Report) -> str:
    rows = [
        (label if number == 0 else "", line)
        for label, lines in report.environment.items()
        for number, line in enumerate(lines or ["none"])
    ]
    findings = map(render_finding, report.findings)
    return "\n\n".join([table(rows[0], rows[1:]), report.verdict, *findings])


def _markdown(report: Report) -> str:
    rows = (
        f"| {label} | {'<br>'.join(map(_cell, lines)) or 'none'} |"
        for label, lines in report.environment.items()
    )
    environment = "\n".join(["| | |", "|---|---|", *rows])
    findings = map(_section, report.findings)
    return "\n\n".join(["### apex-build doctor", environment, report.verdict, *findings])


def _cell(text: str) -> str:
    return "`" + " ".join(text.split()).replace("`", "'").replace("|", "\\|") + "`"


def _section(finding: Finding) -> str:
    body = "\n".join([*finding.evidence, "", finding.fix])
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", body)))
    return f"#### {finding.id}\n\n{finding.cause}\n\n{fence}\n{body}\n{fence}"
