"""Drops irrelevant code before libcst parses a file: libcst is 50 times slower than `ast`."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def excerpt(source: str, words: Collection[str]) -> str:
    """Blank each function and class that has none of `words`. Line numbers stay as they are."""
    mentions = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b")
    if not mentions.search(source):
        return ""
    lines = source.split("\n")
    for node, first, last in _unrelated(mentions, syntax_tree(source).body, lines):
        indent = lines[node.lineno - 1][: node.col_offset]
        lines[first:last] = [f"{indent}pass", *[""] * (last - first - 1)]
    return "\n".join(lines)


def syntax_tree(source: str) -> ast.Module:
    """Parse with `ast`. Bad syntax gives an empty tree; deep nesting raises SyntaxError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (RecursionError, MemoryError, ValueError) as error:
        raise SyntaxError(str(error) or "nested too deeply") from error
    except SyntaxError as error:
        # libcst may know syntax that is newer than this Python, but deep nesting would crash it.
        if "too many" in error.msg:
            raise
        return ast.Module([], [])


def _unrelated(
    mentions: re.Pattern[str], body: list[ast.stmt], lines: list[str]
) -> Iterator[tuple[_Definition, int, int]]:
    for node in body:
        if isinstance(node, _Definition) and node.end_lineno:
            first = min(part.lineno for part in (node, *node.decorator_list)) - 1
            if mentions.search("\n".join(lines[first : node.end_lineno])):
                yield from _unrelated(mentions, node.body, lines)
            elif lines[first].lstrip().startswith(("@", "def", "async", "class")):
                yield node, first, node.end_lineno
