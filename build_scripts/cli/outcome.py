"""A command's result for `main` to print, and helpers that format it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from apex_build.core.errors import Finding

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Outcome:
    data: dict[str, Any]  # stdout with --json
    text: str = ""  # stdout without it
    status: int = 0
    verbatim: bool = False  # the text is a file's content, such as a diff: keep every byte


def printable(text: str) -> str:
    """Remove control codes, so that text from files and programs cannot steer the terminal."""
    return _CONTROL.sub("", text)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headers, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headers))]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def render_finding(finding: Finding) -> str:
    evidence = [f"  | {line}" for item in finding.evidence for line in item.splitlines()]
    fix = finding.fix.replace("\n", "\n       ")
    return "\n".join([f"{finding.cause} [{finding.id}]", *evidence, f"  fix: {fix}"])
