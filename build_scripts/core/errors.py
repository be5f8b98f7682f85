"""What went wrong and what to do next: one type for errors, `doctor` and `explain`."""

import errno
from dataclasses import dataclass
from typing import Any

from apex_build.core.secrets import mask


@dataclass(frozen=True)
class Finding:
    id: str
    cause: str
    fix: str
    evidence: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "cause": self.cause, "evidence": [*self.evidence], "fix": self.fix}


class ApexBuildError(Exception):
    """A failure with an id, a cause and a fix. This base class means a failed build or check."""

    exit_status = 1

    def __init__(self, id: str, cause: str, fix: str, evidence: tuple[str, ...] = ()) -> None:
        cause, fix, evidence = mask(cause), mask(fix), tuple(map(mask, evidence))
        super().__init__(id, cause, fix, evidence)
        self.finding = Finding(id, cause, fix, evidence)

    def __str__(self) -> str:
        return f"{self.finding.cause} {self.finding.fix}"


class InputError(ApexBuildError):
    """An option or a file that the user gave is wrong."""

    exit_status = 2


class UnsupportedError(ApexBuildError):
    """The request is sound, but this environment cannot do it."""

    exit_status = 3


class ToolError(ApexBuildError):
    """setup.py or a compiler failed. The pipeline looks for the root cause in its `output`."""

    def __init__(self, finding: Finding, output: str) -> None:
        super().__init__(finding.id, finding.cause, finding.fix, finding.evidence)
        self.output = mask(output)


def from_any_error(error: Exception, how_to_repeat: str) -> ApexBuildError:
    """Convert any exception to an ApexBuildError. One that no step expected is our bug."""
    if isinstance(error, ApexBuildError):
        return error
    if isinstance(error, OSError):
        return from_os_error(error)
    return ApexBuildError(
        "internal-error",
        f"apex-build has a bug: {type(error).__name__}: {error}",
        f"{how_to_repeat} with --verbose, and report the traceback.",
    )


def from_os_error(error: OSError) -> UnsupportedError:
    """Convert an OSError that no step expected."""
    where = f" ({error.filename})" if error.filename else ""
    cause = f"{error.strerror or error}{where}."
    moves = "APEX_BUILD_HOME moves what apex-build keeps, and TMPDIR its scratch files."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return UnsupportedError("disk-full", cause, f"Free some space. {moves}")
    return UnsupportedError("os-error", cause, f"Check that path and its permissions. {moves}")
