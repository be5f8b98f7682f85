"""Questions about single nodes of a syntax tree."""

import libcst as cst
from libcst.helpers import get_full_name_for_node

_CATCH_IMPORT_ERROR = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def survives_import_error(handler: cst.ExceptHandler) -> bool:
    """`except ImportError: raise RuntimeError("install apex")` makes nothing optional."""
    kinds = handler.type.elements if isinstance(handler.type, cst.Tuple) else []
    names = {last_name(kind.value) for kind in kinds} or {last_name(handler.type)}
    catches = handler.type is None or bool(names & _CATCH_IMPORT_ERROR)
    return catches and not any(map(_gives_up, handler.body.body))


def _gives_up(statement: cst.CSTNode) -> bool:
    if isinstance(statement, cst.SimpleStatementLine):
        return any(map(_gives_up, statement.body))
    if isinstance(statement, cst.Expr) and isinstance(statement.value, cst.Call):
        return last_name(statement.value.func) == "exit"
    return isinstance(statement, cst.Raise)


def suppresses_import_error(item: cst.WithItem) -> bool:
    call = item.item
    if not isinstance(call, cst.Call) or last_name(call.func) != "suppress":
        return False
    return any(last_name(argument.value) in _CATCH_IMPORT_ERROR for argument in call.args)


def is_plain_path(node: cst.BaseExpression) -> bool:
    return (
        is_plain_path(node.value) if isinstance(node, cst.Attribute) else isinstance(node, cst.Name)
    )


def dotted(node: cst.CSTNode | None) -> str:
    return (node and get_full_name_for_node(node)) or ""


def last_name(node: cst.CSTNode | None) -> str:
    return dotted(node).rpartition(".")[2]


def string_value(node: cst.BaseExpression | None) -> str:
    value = node.evaluated_value if isinstance(node, cst.SimpleString) else None
    return value if isinstance(value, str) else ""
