"""Finds the uses of a package in one file's syntax tree."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider

from apex_build.project.excerpt import excerpt
from apex_build.project.needs import Import

_CATCH_IMPORT_ERROR = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
# Functions of importlib, pytest, NeMo and Megatron that tolerate a missing module.
_PROBES = {"find_spec", "importorskip", "safe_import", "safe_import_from"}
_IMPORTERS = {"import_module", "__import__", *_PROBES}


def find_imports(
    source: str, file: str, roots: Collection[str], subpackages: Collection[str]
) -> list[Import]:
    """Return the uses of the top-level modules in `roots`. Raise SyntaxError for bad code."""
    finder = _Finder(file, roots, subpackages)
    _search(source, finder)
    if finder.aliases or finder.renamed:
        # Search again with the aliases known, since one may be used above its import.
        finder.imports.clear()
        _search(source, finder)
    return list(dict.fromkeys(finder.imports))


def _search(source: str, finder: "_Finder") -> None:
    try:
        module = cst.parse_module(excerpt(source, {*finder.roots, *finder.aliases}))
        MetadataWrapper(module, unsafe_skip_copy=True).visit(finder)
    except cst.ParserSyntaxError as error:
        raise SyntaxError(f"invalid syntax near line {error.raw_line}") from error
    except (cst.CSTValidationError, cst.CSTLogicError, RecursionError) as error:
        raise SyntaxError(str(error)) from error


@dataclass(frozen=True)
class _Alias:
    """A local name for a package whose attributes are subpackages, as `a` in `a.b`."""

    package: str
    optional: bool


class _Finder(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, file: str, roots: Collection[str], subpackages: Collection[str]) -> None:
        super().__init__()
        self.file, self.roots, self.subpackages = file, roots, subpackages
        self.imports: list[Import] = []
        self.aliases: dict[str, _Alias] = {}
        self.renamed: dict[str, str] = {}  # other names for the functions that import
        self.guarded = False

    def visit_Import(self, node: cst.Import) -> bool:
        for alias in node.names:
            name, top = alias.evaluated_name, alias.evaluated_name.partition(".")[0]
            self._record(name, node)
            self._bind(alias.evaluated_alias or top, name if alias.asname else top)
        return False

    def visit_ImportFrom(self, node: cst.ImportFrom) -> bool:
        package = "" if node.relative else _dotted(node.module)
        if isinstance(node.names, cst.ImportStar):
            self._record(package, node)
            return False
        for alias in node.names:
            name = f"{package}.{alias.evaluated_name}"
            self._record(name, node)
            self._bind(alias.evaluated_alias or alias.evaluated_name, name)
            self._rename(alias.evaluated_alias, alias.evaluated_name)
        return False

    def visit_Attribute(self, node: cst.Attribute) -> bool:
        if not _is_dotted_name(node):
            return True
        head, _, rest = _dotted(node).partition(".")
        if (alias := self.aliases.get(head)) and not rest.startswith("__"):
            self._record(f"{alias.package}.{rest}", node, alias.optional)
        return False

    def visit_Assign(self, node: cst.Assign) -> None:
        if _is_dotted_name(node.value):
            for target in node.targets:
                self._rename(_last_name(target.target), _last_name(node.value))

    def visit_Call(self, node: cst.Call) -> None:
        written = _last_name(node.func)
        if (function := self.renamed.get(written, written)) in _IMPORTERS:
            for name in _imported_by(function, node):
                self._record(name, node, function in _PROBES)

    def visit_Try(self, node: cst.Try) -> bool:
        # What a handler imports is a fallback, which is often never reached.
        self._visit_all([node.body], guarded=any(map(_survives_import_error, node.handlers)))
        self._visit_all(node.handlers, guarded=True)
        self._visit_all(filter(None, [node.orelse, node.finalbody]), guarded=False)
        return False

    def visit_With(self, node: cst.With) -> bool:
        guarded = any(map(_suppresses_import_error, node.items))
        self._visit_all([*node.items, node.body], guarded=guarded)
        return False

    def visit_If(self, node: cst.If) -> bool:
        never_runs = _last_name(node.test) == "TYPE_CHECKING"
        if never_runs and node.orelse:
            node.orelse.visit(self)
        return not never_runs

    def visit_FunctionDef(self, node: cst.FunctionDef) -> bool:
        # The body runs later, when a `try` around the definition has ended.
        outside, self.guarded = self.guarded, False
        node.body.visit(self)
        self.guarded = outside
        self._visit_all([*node.decorators, node.params], guarded=False)
        return False

    def _visit_all(self, nodes: Iterable[cst.CSTNode], *, guarded: bool) -> None:
        outside, self.guarded = self.guarded, self.guarded or guarded
        for node in nodes:
            node.visit(self)
        self.guarded = outside

    def _record(self, name: str, node: cst.CSTNode, optional: bool = False) -> None:
        if name.partition(".")[0] in self.roots and all(map(str.isidentifier, name.split("."))):
            line = self.get_metadata(PositionProvider, node).start.line
            self.imports.append(Import(name, self.file, line, optional or self.guarded))

    def _rename(self, local: str | None, function: str) -> None:
        if local and function in _IMPORTERS:
            self.renamed[local] = function

    def _bind(self, local: str, name: str) -> None:
        if any(known.startswith(f"{name}.") for known in self.subpackages):
            self.aliases[local] = _Alias(name, self.guarded)
        else:
            self.aliases.pop(local, None)


def _survives_import_error(handler: cst.ExceptHandler) -> bool:
    """Return whether the handler catches ImportError, and neither raises nor exits."""
    kinds = handler.type.elements if isinstance(handler.type, cst.Tuple) else []
    names = {_last_name(kind.value) for kind in kinds} or {_last_name(handler.type)}
    catches = handler.type is None or bool(names & _CATCH_IMPORT_ERROR)
    return catches and not any(map(_raises_or_exits, handler.body.body))


def _raises_or_exits(statement: cst.CSTNode) -> bool:
    if isinstance(statement, cst.SimpleStatementLine):
        return any(map(_raises_or_exits, statement.body))
    if isinstance(statement, cst.Expr) and isinstance(statement.value, cst.Call):
        return _last_name(statement.value.func) == "exit"
    return isinstance(statement, cst.Raise)


def _suppresses_import_error(item: cst.WithItem) -> bool:
    call = item.item
    if not isinstance(call, cst.Call) or _last_name(call.func) != "suppress":
        return False
    return any(_last_name(argument.value) in _CATCH_IMPORT_ERROR for argument in call.args)


def _is_dotted_name(node: cst.BaseExpression) -> bool:
    if isinstance(node, cst.Attribute):
        return _is_dotted_name(node.value)
    return isinstance(node, cst.Name)


def _dotted(node: cst.CSTNode | None) -> str:
    return (node and get_full_name_for_node(node)) or ""


def _last_name(node: cst.CSTNode | None) -> str:
    return _dotted(node).rpartition(".")[2]


def _string_value(node: cst.BaseExpression | None) -> str:
    value = node.evaluated_value if isinstance(node, cst.SimpleString) else None
    return value if isinstance(value, str) else ""


def _imported_by(function: str, call: cst.Call) -> list[str]:
    """Return the dotted names that a call imports. A part that is no literal is left empty."""
    name = _string_value(_argument(call, 0, "name", "modname", "module"))
    if function == "safe_import_from":
        symbol = _string_value(_argument(call, 1, "symbol"))
        return [f"{name}.{symbol}" if symbol else name]
    if function == "__import__":
        listed = _argument(call, 3, "fromlist")
        elements = listed.elements if isinstance(listed, cst.List | cst.Tuple) else ()
        members = filter(str.isidentifier, (_string_value(e.value) for e in elements))
        return [f"{name}.{member}" for member in members] or [name]
    if dots := len(name) - len(name.lstrip(".")):
        package = _string_value(_argument(call, 1, "package")).split(".")
        if dots <= len(package):
            return [".".join([*package[: len(package) + 1 - dots], name[dots:]]).rstrip(".")]
    return [name]


def _argument(call: cst.Call, position: int, *keywords: str) -> cst.BaseExpression | None:
    for at, argument in enumerate(call.args):
        if argument.keyword.value in keywords if argument.keyword else at == position:
            return argument.value
    return None
