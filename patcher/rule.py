"""The base class of rules, and the loop that runs them on one file in either language."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar

_MAX_PASSES = 20


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    summary: str
    trigger: str
    """A regular expression. Files in which it finds nothing are not even parsed."""
    files: tuple[str, ...]
    """Patterns for the path from the tree's root; `*` matches `/` too."""
    opt_in: bool = False
    general: bool = False
    """It is not about apex, and so applies to any --package."""

    def covers(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self.files)

    def is_triggered_by(self, text: str) -> bool:
        return re.search(self.trigger, text) is not None


@dataclass(frozen=True)
class Miss:
    """A place where a rule found its problem and could not fix it."""

    rule: str
    line: int
    what: str


@dataclass(frozen=True)
class Rewrite:
    """The result of running rules on one file."""

    content: bytes
    applied: tuple[str, ...] = ()
    misses: tuple[Miss, ...] = ()


class EndlessRuleError(RuntimeError):
    """A rule keeps rewriting its own output."""


Parsed = TypeVar("Parsed")
R = TypeVar("R", bound=Rule)


def run_rules(
    file: Parsed, rules: Sequence[R], one_pass: Callable[[Parsed, R], Parsed | list[Miss]]
) -> tuple[Parsed, tuple[str, ...], tuple[Miss, ...]]:
    """Repeat each rule until it changes nothing, so that nested matches are rewritten too.

    `one_pass` returns the edited file, or the rule's misses once nothing is left to edit.
    """
    applied: dict[str, None] = {}
    misses: list[Miss] = []
    for rule in rules:
        for _ in range(_MAX_PASSES):
            result = one_pass(file, rule)
            if isinstance(result, list):
                misses += result
                break
            file, applied[rule.name] = result, None
        else:
            raise EndlessRuleError(f"rule {rule.name} keeps rewriting its own output")
    return file, tuple(applied), tuple(misses)
