"""What Python rules are written with: a searchable file, edits, and helpers that make edits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import TypeVar

import libcst as cst
from libcst.helpers import get_full_name_for_node

Node = TypeVar("Node", bound=cst.CSTNode)
_LAYOUT_FIELDS = ("whitespace", "lines", "lpar", "rpar", "comma", "header", "footer")


@dataclass(frozen=True)
class Replace:
    """Replace a node with another, or a statement with any number of statements."""

    node: cst.CSTNode
    new: cst.CSTNode | list[cst.BaseStatement]


@dataclass(frozen=True)
class Define:
    """Insert code once, above the first top-level statement that needs it for a `node`."""

    node: cst.CSTNode
    code: str


@dataclass(frozen=True)
class Unmatched:
    """Report a place that has the rule's problem in a form that it cannot rewrite."""

    node: cst.CSTNode
    what: str


Edit = Replace | Define | Unmatched


class PythonFile:
    """A module with an index of its nodes.

    A libcst visitor rebuilds every node that it passes, which takes several times as long as
    parsing. So the tree is indexed once, and only the paths to edited nodes are ever visited.
    """

    def __init__(self, module: cst.Module) -> None:
        self.module = module
        self._parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._by_type: dict[type, list[cst.CSTNode]] = defaultdict(list)
        for parent, node in _walk(module):
            self._parents[node] = parent
            self._by_type[type(node)].append(node)

    def find(self, kind: type[Node], within: cst.CSTNode | None = None) -> list[Node]:
        """List the nodes of this type."""
        nodes = [within, *(node for _, node in _walk(within))] if within else self._by_type[kind]
        return [node for node in nodes if isinstance(node, kind)]

    def calls(self, *names: str, within: cst.CSTNode | None = None) -> list[cst.Call]:
        """List the calls of these functions, however they are qualified."""
        calls = self.find(cst.Call, within)
        return [call for call in calls if dotted(call.func).rpartition(".")[2] in names]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[node]

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """Yield the nodes from the parent up to the module."""
        while node in self._parents:
            node = self._parents[node]
            yield node

    def enclosing(self, node: cst.CSTNode, kind: type[Node]) -> list[Node]:
        """List the ancestors of one type, innermost first."""
        return [ancestor for ancestor in self.ancestors(node) if isinstance(ancestor, kind)]

    def own_line(self, statement: cst.CSTNode) -> cst.SimpleStatementLine | None:
        """Return the line of a simple statement, unless it shares that line."""
        line = self.parent(statement)
        return line if isinstance(line, cst.SimpleStatementLine) and not line.body[1:] else None

    def is_passed_to(self, node: cst.CSTNode, function: str) -> bool:
        argument = self.parent(node)
        call = self.parent(argument) if isinstance(argument, cst.Arg) else None
        return isinstance(call, cst.Call) and dotted(call.func) == function

    def top_level(self, node: cst.CSTNode) -> cst.CSTNode:
        return [node, *self.ancestors(node)][-2]

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def defines(self, function: str) -> bool:
        return any(node.name.value == function for node in self.find(cst.FunctionDef))

    def need_import(self, module: str, user: cst.CSTNode) -> Iterator[Define]:
        """Import a module for this node, unless a top-level statement above it does."""
        above = self.module.body[: self.module.body.index(self.top_level(user))]
        imported = (
            dotted(alias.name)
            for statement in self.find(cst.Import)
            if self.parent(statement) in above
            for alias in statement.names
            if not alias.asname
        )
        if module not in imported:
            yield Define(user, f"import {module}")

    def is_caught(self, node: cst.CSTNode, error: str) -> bool:
        """Tell whether the node is in the body of a `try` that handles this error."""
        path = set(self.ancestors(node))
        return any(
            handler.type is None
            or {error, "Exception"} & {name.value for name in self.find(cst.Name, handler.type)}
            for attempt in self.enclosing(node, cst.Try)
            if attempt.body in path
            for handler in attempt.handlers
        )


def dotted(node: cst.CSTNode | None) -> str:
    """Return `a.b.c` for a name or a chain of attributes, else an empty string."""
    root = node
    while isinstance(root, cst.Attribute):
        root = root.value
    return (node and isinstance(root, cst.Name) and get_full_name_for_node(node)) or ""


def string_value(node: cst.CSTNode | None) -> str:
    """Return the value of a plain string literal, else an empty string."""
    value = node.evaluated_value if isinstance(node, cst.SimpleString) else ""
    return value if isinstance(value, str) else ""


def statements(code: str, like: cst.CSTNode | None = None) -> list[cst.BaseStatement]:
    """Parse code to insert. It takes over the comments and blank lines above `like`."""
    module = cst.parse_module(code.strip("\n") + "\n")
    first, *rest = module.body
    above = [*getattr(like, "leading_lines", ()), *module.header]
    return [first.with_changes(leading_lines=above), *rest]


def wrapped(function: str, value: cst.BaseExpression) -> Replace:
    """Replace `value` with `function(value)`."""
    return Replace(value, cst.Call(cst.Name(function), [cst.Arg(value)]))


def wrap_extensions(file: PythonFile, name: str, code: str, fault: cst.CSTNode) -> Iterator[Edit]:
    """Pass `setup()`'s extensions through the function that `code` defines, or report `fault`."""
    named = [arg for arg in file.find(cst.Arg) if dotted(arg.keyword) == "ext_modules"]
    entries = [e for e in file.find(cst.DictElement) if string_value(e.key) == "ext_modules"]
    direct = [arg for arg in named if file.parent(arg) in file.calls("setup")]
    # Otherwise they reach it through a wrapper, or as in setup(**options).
    lists = [arg.value for arg in direct or named] or [entry.value for entry in entries]
    if not lists:
        yield Unmatched(fault, "this needs a change to the extensions; setup() has no ext_modules=")
    for extensions in lists:
        yield Define(extensions, code)
        yield wrapped(name, extensions)


def only_if(line: cst.SimpleStatementLine, condition: str) -> Replace:
    body = cst.IndentedBlock([line.with_changes(leading_lines=())])
    test = cst.parse_expression(condition)
    return Replace(line, cst.If(test, body, leading_lines=line.leading_lines))


def both(test: cst.BaseExpression, condition: str) -> cst.BaseExpression:
    """Build the expression `test and condition`."""
    if isinstance(test, cst.BooleanOperation | cst.IfExp | cst.NamedExpr) and not test.lpar:
        test = test.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return cst.BooleanOperation(test, cst.And(), cst.parse_expression(condition))


def replace_imports(file: PythonFile, module: str, recipes: Mapping[str, str]) -> Iterator[Edit]:
    """Replace names imported from `module` with their `recipes`: code that binds `{name}`."""
    for statement in file.find(cst.ImportFrom):
        aliases = file.find(cst.ImportAlias, statement)
        replaced = [alias for alias in aliases if dotted(alias.name) in recipes]
        if dotted(statement.module) != module or statement.relative or not replaced:
            continue
        if line := file.own_line(statement):
            kept = [alias for alias in aliases if alias not in replaced]
            yield Replace(line, _lines(line, statement, kept, _definitions(replaced, recipes)))
        else:
            yield Unmatched(statement, f"the import from {module} is not on a line of its own")


def _definitions(aliases: list[cst.ImportAlias], recipes: Mapping[str, str]) -> str:
    return "\n".join(
        recipes[alias.evaluated_name].format(name=alias.evaluated_alias or alias.evaluated_name)
        for alias in aliases
    )


def _lines(
    line: cst.SimpleStatementLine, statement: cst.ImportFrom, kept: list[cst.ImportAlias], code: str
) -> list[cst.BaseStatement]:
    if not kept:
        first, *rest = statements(code, like=line)
        if isinstance(first, cst.SimpleStatementLine):
            first = first.with_changes(trailing_whitespace=line.trailing_whitespace)
        return [first, *rest]
    names = [*kept[:-1], kept[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)]
    return [line.with_changes(body=[statement.with_changes(names=names)]), *statements(code)]


def _walk(root: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
    """Yield (parent, node) pairs without whitespace nodes, statements in source order."""
    stack = [(root, child) for child in reversed(_children(root))]
    while stack:
        parent, node = stack.pop()
        yield parent, node
        stack.extend((node, child) for child in reversed(_children(node)))


def _children(node: cst.CSTNode) -> list[cst.CSTNode]:
    found: list[cst.CSTNode] = []
    for name in _child_fields(type(node)):
        value = getattr(node, name)
        if isinstance(value, tuple | list):
            found.extend(value)
        elif hasattr(value, "visit"):
            found.append(value)
    return found


@cache
def _child_fields(kind: type) -> list[str]:
    names = [field.name for field in fields(kind)]
    return [name for name in names if not any(word in name for word in _LAYOUT_FIELDS)]
