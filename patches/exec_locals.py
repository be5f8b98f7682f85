"""Keep what `exec` defines in a function of setup.py, which Python 3.13 throws away (PEP 667)."""

from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Define, Edit, PythonFile, Replace, dotted

TAKE_LOCALS = {"exec": 1, "eval": 1, "locals": 0, "vars": 0}  # when given this many arguments
LASTING_LOCALS = '''
def _lasting_locals(frames={}):
    """locals() as before Python 3.13: one dict for each call of a function."""
    import sys

    frame = sys._getframe(1)
    names = frames.setdefault(frame, {})
    names.update(frame.f_locals)
    return names
'''


def edits(file: PythonFile) -> Iterator[Edit]:
    lasting = cst.parse_expression("_lasting_locals()")
    scopes = [cst.Arg(cst.parse_expression("globals()")), cst.Arg(lasting)]
    for function in file.find(cst.FunctionDef):
        calls = [(dotted(call.func), call) for call in file.find(cst.Call, function.body)]
        users = [(name, call) for name, call in calls if len(call.args) == TAKE_LOCALS.get(name)]
        if "exec" in dict(calls) and any(name != "exec" for name, _ in users):
            yield Define(function, LASTING_LOCALS)
            for _, call in users:
                new = call.with_changes(args=[*call.args, *scopes]) if call.args else lasting
                yield Replace(call, new)


RULE = PythonRule(
    name="exec-locals",
    summary="Let a function of setup.py read what its exec() defined, on Python 3.13 too",
    trigger=r"\bexec\s*\(",
    files=("setup.py",),
    edits=edits,
    general=True,
)
