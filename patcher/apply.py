"""Running rules on the files of a tree."""

import gc
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .cpp import CppRule, rewrite_cpp
from .files import read, write_all
from .python import PythonRule, check_syntax, rewrite_python
from .report import Change, PatchReport, RuleResult, Status
from .rule import Miss, Rewrite, Rule


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees are a great many objects with no cycles, which the collector scans in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def patch_files(
    root: Path,
    paths: Iterable[str],
    rules: Sequence[Rule],
    *,
    skipped: Collection[str] = (),
    write: bool = True,
) -> PatchReport:
    """Patch all of these files or, on SyntaxError or OSError, none."""
    active = [rule for rule in rules if rule.name not in skipped]
    changes: list[Change] = []
    rewrites: dict[str, Rewrite] = {}
    for path in paths:
        if any(rule.covers(path) for rule in rules):
            before = read(root / path)
            rewrites[path] = _with_true_lines(path, before, active, written=write)
            if rewrites[path].content != before:
                changes.append(Change(path, before, rewrites[path].content))
    if write:
        write_all(root, changes)
    results = (
        RuleResult(rule.name, "skipped") if rule.name in skipped else _result(rule, rewrites)
        for rule in rules
    )
    return PatchReport(tuple(results), tuple(changes))


def rewrite(path: str, content: bytes, rules: Sequence[Rule]) -> Rewrite:
    rules = [rule for rule in rules if rule.covers(path)]
    if not path.endswith(".py"):
        return rewrite_cpp(content, [rule for rule in rules if isinstance(rule, CppRule)])
    check_syntax(content, path)
    return rewrite_python(content, [rule for rule in rules if isinstance(rule, PythonRule)])


def _with_true_lines(path: str, content: bytes, rules: Sequence[Rule], written: bool) -> Rewrite:
    """Rules move lines. A miss must name the line in the file as it is on disk afterwards."""
    result = rewrite(path, content, rules)
    if not (result.misses and result.applied):
        return result
    misses = rewrite(path, result.content, rules).misses
    if not written:
        change = Change(path, content, result.content)
        misses = tuple(Miss(m.rule, change.line_before(m.line), m.what) for m in misses)
    return Rewrite(result.content, result.applied, misses)


def _result(rule: Rule, rewrites: dict[str, Rewrite]) -> RuleResult:
    files = tuple(path for path, each in rewrites.items() if rule.name in each.applied)
    unmatched = tuple(
        f"{path}:{miss.line}: {miss.what}"
        for path, each in rewrites.items()
        for miss in each.misses
        if miss.rule == rule.name
    )
    status: Status = "unmatched" if unmatched else "applied" if files else "not-needed"
    return RuleResult(rule.name, status, files, unmatched)
