"""Replace torch._six, which lost `container_abcs` in torch 1.9 and was removed in 2.0.

https://github.com/NVIDIA/apex/issues/1046 and https://github.com/NVIDIA/apex/issues/1724
"""

from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Edit, PythonFile, Replace, Unmatched, dotted, replace_imports

VALUES = {
    "string_classes": "(str, bytes)",
    "int_classes": "int",
    "PY2": "False",
    "PY3": "True",
    "inf": 'float("inf")',
    "nan": 'float("nan")',
    "container_abcs": "collections.abc",
    "istuple": '(lambda x: isinstance(x, tuple) or type(x).__module__ == "torch.return_types")',
}
IMPORTS = {name: "{name} = " + value for name, value in VALUES.items()}
IMPORTS["container_abcs"] = "import collections.abc as {name}"


def edits(file: PythonFile) -> Iterator[Edit]:
    yield from replace_imports(file, "torch._six", IMPORTS)
    for attribute in file.find(cst.Attribute):
        if dotted(attribute) == "torch._six":
            yield from _other_use(file, attribute)


def _other_use(file: PythonFile, six: cst.Attribute) -> Iterator[Edit]:
    user = file.parent(six)
    if isinstance(user, cst.Attribute) and (value := VALUES.get(user.attr.value)):
        yield Replace(user, cst.parse_expression(value))
        if value == "collections.abc":
            yield from file.need_import(value, user)
    elif isinstance(user, cst.ImportAlias) and file.code(file.parent(user)) == "import torch._six":
        yield Replace(six, cst.Name("torch"))
    elif not file.is_caught(six, "ImportError") and not _is_replaced_import(file, user):
        yield Unmatched(six, "no replacement is known for this use of torch._six")


def _is_replaced_import(file: PythonFile, node: cst.CSTNode) -> bool:
    names = {dotted(alias.name) for alias in file.find(cst.ImportAlias, node)}
    return isinstance(node, cst.ImportFrom) and bool(names & IMPORTS.keys())


RULE = PythonRule(
    name="torch-six",
    summary="Use the standard library in place of torch._six, which torch 2 removed",
    trigger=r"torch\._six",
    edits=edits,
    general=True,
)
