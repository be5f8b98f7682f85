"""Explains a failure of our own build with the diagnoses of `apex-build explain`."""

import re
from pathlib import Path

from apex_build.core.errors import ApexBuildError, Finding
from apex_build.core.record import Verdict
from apex_build.core.target import Interpreter
from apex_build.packages.lookup import DEFAULT
from apex_build.packages.package import Package

_OUR_COMMAND = re.compile(r"^ +apex-build (?!doctor|explain).*", re.MULTILINE)
_HELPFUL_OPTION = re.compile(r"--(?:ref|toolchain|jobs) \S+")


def verification_error(
    verdict: Verdict, package: Package, interpreter: Interpreter, log: Path
) -> ApexBuildError:
    evidence = tuple(f"{check.name}: {check.detail}" for check in verdict.failed)
    failure = Finding(
        "verification-failed",
        "The wheel failed its checks, so it was not kept.",
        "Correct it (--patch FILE applies a diff), or try --engine reference.",
        evidence,
    )
    # An undefined symbol usually means that torch has changed since the build, but not this soon.
    return diagnosed(failure, "\n".join(evidence), package, interpreter, log, "abi-mismatch")


def diagnosed(
    failure: Finding,
    output: str,
    package: Package,
    interpreter: Interpreter,
    log: Path,
    ruled_out: str = "",
) -> ApexBuildError:
    """Add the root cause, if the output shows one, and the log to a failure."""
    findings = [f for f in DEFAULT.explain(output, interpreter, package.name) if f.id != ruled_out]
    id, cause, fix = failure.id, failure.cause, f"{failure.fix} {package.other_revision}".rstrip()
    for known in findings[:1]:
        id, cause, fix = known.id, f"{cause} {known.cause}", _advice(known.fix, fix)
    return ApexBuildError(id, cause, f"{fix}\nThe whole log: {log}", failure.evidence)


def _advice(fix: str, otherwise: str) -> str:
    """Replace the advice "run apex-build" with the options that it suggests."""
    commands = " ".join(_OUR_COMMAND.findall(fix))
    if options := dict.fromkeys(_HELPFUL_OPTION.findall(commands)):
        return f"Try {' '.join(options)}, if you have not. {otherwise}"
    return otherwise if commands else fix
