"""Questions about single nodes of a syntax tree: handlers, names, and calls that import."""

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


# importlib's, pytest's, and those of NeMo and Megatron: none of them fails on a missing module.
PROBES = {"find_spec", "importorskip", "safe_import", "safe_import_from"}
IMPORTERS = {"import_module", "__import__", *PROBES}


def imported_by(function: str, call: cst.Call) -> list[str]:
    """Dotted names, in which what is not a literal is left empty."""
    name = string_value(_argument(call, 0, "name", "modname", "module"))
    if function == "safe_import_from":
        symbol = string_value(_argument(call, 1, "symbol"))
        return [f"{name}.{symbol}" if symbol else name]
    if function == "__import__":
        listed = _argument(call, 3, "fromlist")
        elements = listed.elements if isinstance(listed, cst.List | cst.Tuple) else ()
        members = filter(str.isidentifier, (string_value(e.value) for e in elements))
        return [f"{name}.{member}" for member in members] or [name]
    if dots := len(name) - len(name.lstrip(".")):
        package = string_value(_argument(call, 1, "package")).split(".")
        if dots <= len(package):
            return [".".join([*package[: len(package) + 1 - dots], name[dots:]]).rstrip(".")]
    return [name]


def _argument(call: cst.Call, position: int, *keywords: str) -> cst.BaseExpression | None:
    for at, argument in enumerate(call.args):
        if argument.keyword.value in keywords if argument.keyword else at == position:
            return argument.value
    return None
