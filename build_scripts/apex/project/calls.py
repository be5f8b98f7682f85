"""Functions that import a module by its name, and what a call of one names."""

import libcst as cst

from apex_build.apex.project import syntax

# importlib's, pytest's, and those of NeMo and Megatron: none of them fails on a missing module.
PROBES = {"find_spec", "importorskip", "safe_import", "safe_import_from"}
IMPORTERS = {"import_module", "__import__", *PROBES}


def imported_by(function: str, call: cst.Call) -> list[str]:
    """Dotted names, in which what is not a literal is left empty."""
    name = syntax.string_value(_argument(call, 0, "name", "modname", "module"))
    if function == "safe_import_from":
        symbol = syntax.string_value(_argument(call, 1, "symbol"))
        return [f"{name}.{symbol}" if symbol else name]
    if function == "__import__":
        listed = _argument(call, 3, "fromlist")
        elements = listed.elements if isinstance(listed, cst.List | cst.Tuple) else ()
        members = filter(str.isidentifier, (syntax.string_value(e.value) for e in elements))
        return [f"{name}.{member}" for member in members] or [name]
    if dots := len(name) - len(name.lstrip(".")):
        package = syntax.string_value(_argument(call, 1, "package")).split(".")
        if dots <= len(package):
            return [".".join([*package[: len(package) + 1 - dots], name[dots:]]).rstrip(".")]
    return [name]


def _argument(call: cst.Call, position: int, *keywords: str) -> cst.BaseExpression | None:
    for at, argument in enumerate(call.args):
        if argument.keyword.value in keywords if argument.keyword else at == position:
            return argument.value
    return None
