"""Explains a failure of our own build with the diagnoses of `apex-build explain`."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from apex_build.builder.workspace import Workspace
from apex_build.core.errors import ApexBuildError, Finding, ToolError
from apex_build.core.record import Verdict
from apex_build.diagnose import explain_text

_OUR_COMMAND = re.compile(r"^ +apex-build (?!doctor|explain).*", re.MULTILINE)
_HELPFUL_OPTION = re.compile(r"--(?:ref|toolchain|jobs) \S+")


@contextmanager
def diagnosing(workspace: Workspace) -> Iterator[None]:
    """Add the root cause to a failure of setup.py or a compiler."""
    try:
        yield
    except ToolError as error:
        raise _diagnose(error.finding, error.output, workspace) from error


def verification_error(verdict: Verdict, workspace: Workspace) -> ApexBuildError:
    evidence = tuple(f"{check.name}: {check.detail}" for check in verdict.failed)
    failure = Finding(
        "verification-failed",
        "The wheel failed its checks, so it was not kept.",
        "Correct it (--patch FILE applies a diff), or try another --ref or --engine reference.",
        evidence,
    )
    # An undefined symbol usually means that torch has changed since the build, but not this soon.
    return _diagnose(failure, "\n".join(evidence), workspace, ruled_out=["abi-mismatch"])


def _diagnose(
    failure: Finding, output: str, workspace: Workspace, ruled_out: Collection[str] = ()
) -> ApexBuildError:
    # The diagnoses advise on apex.
    findings = () if workspace.profile.is_generic else explain_text(output, workspace.interpreter)
    id, cause, fix = failure.id, failure.cause, failure.fix
    if known := next((finding for finding in findings if finding.id not in ruled_out), None):
        id, cause, fix = known.id, f"{cause} {known.cause}", _advice(known.fix, failure.fix)
    return ApexBuildError(id, cause, f"{fix}\nThe whole log: {workspace.log}", failure.evidence)


def _advice(fix: str, otherwise: str) -> str:
    """Replace the advice "run apex-build" with the options that it suggests."""
    commands = " ".join(_OUR_COMMAND.findall(fix))
    if options := dict.fromkeys(_HELPFUL_OPTION.findall(commands)):
        return f"Try {' '.join(options)}, if you have not. {otherwise}"
    return otherwise if commands else fix
