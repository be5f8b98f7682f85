"""Runs rules on a Python file, with libcst."""

import ast
import io
import tokenize
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from .rule import Miss, Rewrite, Rule, run_rules
from .syntax import Define, Edit, PythonFile, Replace, Unmatched, statements


@dataclass(frozen=True, kw_only=True)
class PythonRule(Rule):
    edits: Callable[[PythonFile], Iterable[Edit]]
    files: tuple[str, ...] = ("*.py",)


def check_syntax(content: bytes, path: str) -> None:
    """Raise SyntaxError, naming `path`, unless the content is valid Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(_decode(content)[0], path)
    except SyntaxError as error:
        raise SyntaxError(error.msg, (path, error.lineno or 1, 0, error.text)) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested", (path, 1, 0, None)) from None


def rewrite_python(content: bytes, rules: Sequence[PythonRule]) -> Rewrite:
    text, encoding = _decode(content)
    rules = [rule for rule in rules if rule.is_triggered_by(text)]
    if not rules:
        return Rewrite(content)
    try:
        original = cst.parse_module(text)
    except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
        line, what = getattr(error, "raw_line", 1), "libcst cannot parse this"
        return Rewrite(content, (), tuple(Miss(rule.name, line, what) for rule in rules))
    file, applied, misses = run_rules(PythonFile(original), rules, _one_pass)
    if not applied:
        return Rewrite(content, (), misses)
    if original.code.encode(encoding) != content:
        what = "libcst cannot rewrite this file without changing its layout"
        return Rewrite(content, (), (*misses, *(Miss(name, 1, what) for name in applied)))
    return Rewrite(file.module.code.encode(encoding), applied, misses)


def _decode(content: bytes) -> tuple[str, str]:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    return content.decode(encoding), encoding


def _one_pass(file: PythonFile, rule: PythonRule) -> PythonFile | list[Miss]:
    edits = list(rule.edits(file))
    unmatched = [edit for edit in edits if isinstance(edit, Unmatched)]
    if len(unmatched) < len(edits):
        return PythonFile(file.module.visit(_Editor(file, edits)))
    if not unmatched:
        return []
    positions = MetadataWrapper(file.module, unsafe_skip_copy=True).resolve(PositionProvider)
    return [Miss(rule.name, positions[each.node].start.line, each.what) for each in unmatched]


class _Editor(cst.CSTTransformer):
    def __init__(self, file: PythonFile, edits: list[Edit]) -> None:
        super().__init__()
        self._new = {edit.node: edit.new for edit in edits if isinstance(edit, Replace)}
        self._definitions = _place_definitions(file, edits)
        self._path = {above for edit in edits for above in file.ancestors(edit.node)}

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node in self._path

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        # An unvisited node is kept as the very same object, so later edits can still name it.
        kept = updated_node if original_node in self._path else original_node
        new = self._new.get(original_node, kept)
        if original_node in self._definitions:
            new = [*self._definitions[original_node], *(new if isinstance(new, list) else [new])]
        return cst.FlattenSentinel(new) if isinstance(new, list) else new


def _place_definitions(
    file: PythonFile, edits: list[Edit]
) -> dict[cst.CSTNode, list[cst.BaseStatement]]:
    order: dict[cst.CSTNode, int] = {node: n for n, node in enumerate(file.module.body)}
    wanted = [(file.top_level(edit.node), edit.code) for edit in edits if isinstance(edit, Define)]
    first_users: dict[str, cst.CSTNode] = {}
    for user, code in sorted(wanted, key=lambda pair: order[pair[0]]):
        first_users.setdefault(code, user)
    placed: dict[cst.CSTNode, list[cst.BaseStatement]] = {}
    gap = cst.SimpleStatementLine([cst.Pass()], leading_lines=[cst.EmptyLine(), cst.EmptyLine()])
    for code, user in first_users.items():
        placed.setdefault(user, []).extend(statements(code, like=gap))
    return placed
