"""Guard apex's fallbacks from two public collectives to their older, private names.

torch has the public names from 1.13, and both private ones from 1.10. Before that, the fallback
breaks `import apex`. https://github.com/NVIDIA/apex/issues/1532
"""

from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import (
    Edit,
    PythonFile,
    Replace,
    Unmatched,
    both,
    dotted,
    only_if,
    statements,
)

OLD_NAMES = ("_all_gather_base", "_reduce_scatter_base")

OPTIONAL_IMPORT = """
try:
    pass
except ImportError:
    def {name}(*args, **kwargs):
        raise RuntimeError("this torch has no torch.distributed.{name}: upgrade it")
"""


def edits(file: PythonFile) -> Iterator[Edit]:
    for alias in file.find(cst.Assign):
        old = alias.value
        if isinstance(old, cst.Attribute) and _is_unguarded(file, old, old.attr.value):
            yield _guard_alias(file, alias, f'hasattr({file.code(old.value)}, "{old.attr.value}")')
    for name in file.find(cst.ImportAlias):
        is_fallback = bool(file.enclosing(name, cst.ExceptHandler))
        if is_fallback and _is_unguarded(file, name, dotted(name.name), "ImportError"):
            yield _guard_import(file, name)


def _is_unguarded(
    file: PythonFile, node: cst.CSTNode, name: str, error: str = "AttributeError"
) -> bool:
    return (
        name in OLD_NAMES
        and not file.is_caught(node, error)
        and not any(name in file.code(branch.test) for branch in file.enclosing(node, cst.If))
    )


def _guard_alias(file: PythonFile, alias: cst.Assign, condition: str) -> Edit:
    for branch in file.enclosing(alias, cst.If)[:1]:
        line = file.own_line(alias)
        if not branch.orelse and [*branch.body.body] in ([line], [alias]):
            return Replace(branch.test, both(branch.test, condition))
    if line := file.own_line(alias):
        return only_if(line, condition)
    return Unmatched(alias, "the alias is not on a line of its own")


def _guard_import(file: PythonFile, name: cst.ImportAlias) -> Edit:
    line = file.own_line(file.parent(name))
    if not line or file.find(cst.ImportAlias, line) != [name]:
        return Unmatched(name, "the fallback is not imported by itself on a line of its own")
    bound = name.evaluated_alias or name.evaluated_name
    [attempt] = statements(OPTIONAL_IMPORT.format(name=bound), like=line)
    body = cst.IndentedBlock([line.with_changes(leading_lines=())])
    return Replace(line, attempt.with_changes(body=body))


RULE = PythonRule(
    name="distributed-aliases",
    summary="Use torch.distributed's private collectives only where torch has them",
    trigger="|".join(OLD_NAMES),
    edits=edits,
)
