"""Turn setup.py's error on a CUDA minor version mismatch into a warning, as torch has it.

https://github.com/NVIDIA/apex/pull/323
"""

import re
from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Edit, PythonFile, Replace, Unmatched, dotted, statements

MESSAGE = "not match the version used to compile"

WARNING = """
from warnings import warn
warn("nvcc and torch differ in their minor CUDA version; building all the same")
"""


def edits(file: PythonFile) -> Iterator[Edit]:
    for error in file.find(cst.Raise):
        checks = file.enclosing(error, cst.If)
        if not checks or MESSAGE not in file.code(error):
            continue
        check = checks[0]
        if _compares_majors_only(file.code(check.test)):
            continue
        majors_differ = _majors_differ(file, check.test)
        if majors_differ is None or check.orelse:
            yield Unmatched(check, "the CUDA version check has an unknown form")
        else:
            warn = cst.If(check.test, cst.IndentedBlock(statements(WARNING)))
            warn = warn.with_changes(whitespace_before_test=check.whitespace_before_test)
            test = cst.parse_expression(f"({majors_differ})")
            yield Replace(check, check.with_changes(test=test, orelse=warn))


def _compares_majors_only(test: str) -> bool:
    return test == "False" or (bool(re.search(r"major|\[0\]", test)) and "minor" not in test)


def _majors_differ(file: PythonFile, test: cst.BaseExpression) -> str | None:
    """Return code that compares the majors: of strings until 2022, later of `Version`s."""
    pairs = [
        (dotted(comparison.left), dotted(comparison.comparisons[0].comparator))
        for comparison in file.find(cst.Comparison, test)
        if isinstance(comparison.comparisons[0].operator, cst.NotEqual)
    ]
    for left, right in pairs:
        if "major" in left and "major" in right:
            return f"{left} != {right}"
        if isinstance(test, cst.Comparison) and "version" in left and "version" in right:
            return f'str({left}).split(".")[0] != str({right}).split(".")[0]'
    return None


RULE = PythonRule(
    name="cuda-minor-check",
    summary="Warn when nvcc and torch differ in CUDA's minor version; a major stays an error",
    trigger=MESSAGE,
    files=("setup.py",),
    opt_in=True,
    edits=edits,
)
