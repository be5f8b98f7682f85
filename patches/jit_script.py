"""Keep the decorators torch.jit.script and script_method, which torch 2.16 has made private.

A module that uses one could not be imported. They are the same functions, and torch's own code
takes them from torch.jit._script too. Calls are left alone, as programs replace torch.jit.script.
"""

from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Define, Edit, PythonFile, Replace, dotted

LOOK_UP = '_torch_jit = torch.jit if hasattr(torch.jit, "script") else torch.jit._script'


def edits(file: PythonFile) -> Iterator[Edit]:
    for use in (each.decorator for each in file.find(cst.Decorator)):
        if dotted(use) in ("torch.jit.script", "torch.jit.script_method"):
            yield from file.need_import("torch", use)
            yield Define(use, LOOK_UP)
            yield Replace(use, use.with_changes(value=cst.Name("_torch_jit")))


RULE = PythonRule(
    name="jit-script",
    summary="Find the decorators torch.jit.script and script_method where torch hides them",
    trigger=r"@torch\.jit\.script(_method)?\b",
    edits=edits,
    general=True,
)
