"""Make amp's O1 look for a cached cast's source in its last autograd input, not its second.

Since torch 1.10 a cast has only one input. A weight that needed no cast is cached as itself, and
has none. https://github.com/NVIDIA/apex/issues/1227
"""

import re
from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Edit, PythonFile, Replace, Unmatched, dotted

PARENT_CHECK = re.compile(r"(\w+)\.grad_fn\.next_functions\[1\]\[0\]\.variable is not (\w+)")
REPAIRED = r"(\1 is not \2 and \1.grad_fn.next_functions[-1][0].variable is not \2)"


def edits(file: PythonFile) -> Iterator[Edit]:
    for subscript in file.find(cst.Subscript):
        if not dotted(subscript.value).endswith(".grad_fn.next_functions"):
            continue
        functions = [function.name.value for function in file.enclosing(subscript, cst.FunctionDef)]
        if file.code(subscript).endswith("[1]") and "cached_cast" in functions:
            yield _repair(file, subscript)


def _repair(file: PythonFile, second_input: cst.Subscript) -> Edit:
    for check in file.enclosing(second_input, cst.Comparison)[:1]:
        if match := PARENT_CHECK.fullmatch(" ".join(file.code(check).strip("()").split())):
            return Replace(check, cst.parse_expression(match.expand(REPAIRED)))
    return Unmatched(second_input, "the cached cast's parent is checked in an unknown way")


RULE = PythonRule(
    name="amp-cached-cast",
    summary="Let amp's O1 call a layer twice, on torch before and after 1.10",
    trigger=r"next_functions\[1\]",
    edits=edits,
)
