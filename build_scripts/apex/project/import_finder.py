"""Finds the uses of apex in one file's syntax tree."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from apex_build.apex.project import syntax
from apex_build.apex.project.excerpt import excerpt
from apex_build.apex.revisions import Import
from apex_build.apex.revisions.history import packages


def find_imports(source: str, file: str, roots: Collection[str]) -> list[Import]:
    """Uses of the top-level modules in `roots`. Raise SyntaxError for what is not Python."""
    finder = _search(source, _Finder(file, roots, {}, {}))
    if finder.aliases or finder.renamed:
        # Only now is it known which other names lead to apex, also above their import.
        finder = _search(source, _Finder(file, roots, finder.aliases, finder.renamed))
    return list(dict.fromkeys(finder.imports))


def _search(source: str, finder: "_Finder") -> "_Finder":
    try:
        module = cst.parse_module(excerpt(source, {*finder.roots, *finder.aliases}))
        MetadataWrapper(module, unsafe_skip_copy=True).visit(finder)
    except cst.ParserSyntaxError as error:
        raise SyntaxError(f"invalid syntax near line {error.raw_line}") from error
    except (cst.CSTValidationError, cst.CSTLogicError, RecursionError) as error:
        raise SyntaxError(str(error)) from error
    return finder


@dataclass(frozen=True)
class _Alias:
    """A name for a package whose attributes decide what is needed, as `apex` in `apex.amp`."""

    package: str
    optional: bool


class _Finder(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(
        self, file: str, roots: Collection[str], aliases: dict[str, _Alias], renamed: dict[str, str]
    ) -> None:
        super().__init__()
        self.file, self.roots = file, roots
        self.imports: list[Import] = []
        self.aliases = aliases
        self.renamed = renamed  # other names for the functions that import
        self.guarded = False

    def visit_Import(self, node: cst.Import) -> bool:
        for alias in node.names:
            name, top = alias.evaluated_name, alias.evaluated_name.partition(".")[0]
            self._record(name, node)
            self._bind(alias.evaluated_alias or top, name if alias.asname else top)
        return False

    def visit_ImportFrom(self, node: cst.ImportFrom) -> bool:
        package = "" if node.relative else syntax.dotted(node.module)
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
        if not syntax.is_plain_path(node):
            return True
        head, _, rest = syntax.dotted(node).partition(".")
        if (alias := self.aliases.get(head)) and not rest.startswith("__"):
            self._record(f"{alias.package}.{rest}", node, alias.optional)
        return False

    def visit_Assign(self, node: cst.Assign) -> None:
        if syntax.is_plain_path(node.value):
            for target in node.targets:
                self._rename(syntax.last_name(target.target), syntax.last_name(node.value))

    def visit_Call(self, node: cst.Call) -> None:
        written = syntax.last_name(node.func)
        if (function := self.renamed.get(written, written)) in syntax.IMPORTERS:
            for name in syntax.imported_by(function, node):
                self._record(name, node, function in syntax.PROBES)

    def visit_Try(self, node: cst.Try) -> bool:
        # What a handler imports is a fallback, which is often never reached.
        self._visit_all([node.body], guarded=any(map(syntax.survives_import_error, node.handlers)))
        self._visit_all(node.handlers, guarded=True)
        self._visit_all(filter(None, [node.orelse, node.finalbody]), guarded=False)
        return False

    def visit_With(self, node: cst.With) -> bool:
        self._visit_all(
            [*node.items, node.body], guarded=any(map(syntax.suppresses_import_error, node.items))
        )
        return False

    def visit_If(self, node: cst.If) -> bool:
        never_runs = syntax.last_name(node.test) == "TYPE_CHECKING"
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
        if local and function in syntax.IMPORTERS:
            self.renamed[local] = function

    def _bind(self, local: str, name: str) -> None:
        if any(known.startswith(f"{name}.") for known in packages()):
            self.aliases[local] = _Alias(name, self.guarded)
        else:
            self.aliases.pop(local, None)
