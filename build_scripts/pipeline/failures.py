"""Explains a failure of our own build with the diagnoses that `explain` has for anybody's."""

import re
from collections.abc import Collection

from apex_build.apex.diagnose import explain_text
from apex_build.builder.workspace import Workspace
from apex_build.core.errors import ApexBuildError, Finding

_OUR_COMMAND = re.compile(r"^ +apex-build (?!doctor|explain).*", re.MULTILINE)
_HELPFUL_OPTION = re.compile(r"--(?:ref|toolchain|jobs) \S+")


def explained(
    failure: Finding, output: str, workspace: Workspace, ruled_out: Collection[str] = ()
) -> ApexBuildError:
    """`failure`, with the root cause in `output` if that is a known one."""
    findings = explain_text(output, workspace.interpreter)
    id, cause, fix = failure.id, failure.cause, failure.fix
    if known := next((finding for finding in findings if finding.id not in ruled_out), None):
        id, cause, fix = known.id, f"{cause} {known.cause}", _advice(known.fix, failure.fix)
    return ApexBuildError(id, cause, f"{fix}\nThe whole log: {workspace.log}", failure.evidence)


def _advice(fix: str, otherwise: str) -> str:
    """Most fixes are to use apex-build, which has just failed. Only their options are news."""
    commands = " ".join(_OUR_COMMAND.findall(fix))
    if options := dict.fromkeys(_HELPFUL_OPTION.findall(commands)):
        return f"Try {' '.join(options)}, if you have not. {otherwise}"
    return otherwise if commands else fix
