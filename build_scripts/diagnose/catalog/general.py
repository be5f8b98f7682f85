"""One diagnosis for each stage, for a failure that no other entry knows."""

from apex_build.diagnose.attribution import BUILD_FAILED, NAMES_APEX
from apex_build.diagnose.diagnosis import GENERAL, Diagnosis
from apex_build.diagnose.patterns import AT_LINE, Pattern

_BUILD = "apex-build checks the toolchain, and repairs the faults it knows:\n  {build} --install"
_NOT_MEMORY = "(?!.{0,20}out of memory)"  # that strikes whoever allocates next
_CHECK = "This checks that apex is whole, and that it fits this torch and GPU:\n  {doctor}"


def exception(near: str = "", kind: str = "[A-Za-z]", says: str = "") -> Pattern:
    """Match a Python exception, unless it only passes on that another program failed."""
    return Pattern(
        *("Error:", "Exception:"),
        after=kind,
        not_after="CalledProcess|ChildFailed",
        then=rf"(?!Traceback|'''|subprocess\.){says}",
        near=near,
        hint=True,
    )


def _stage(id: str, *patterns: Pattern, what: str, fix: str = _BUILD) -> Diagnosis:
    cause = (
        f"{what}. No specific cause is known, so this advice is general."
        "[[ Python is {python}.]][[ torch is {torch}.]][[ CUDA is {toolkit}.]]"
    )
    return Diagnosis(id, *patterns, cause=cause, fix=fix, fallback=GENERAL)


# The earliest error in the log picks the entry. Of two that match one line, the first does.
ENTRIES = (
    _stage(
        "link-failed",
        Pattern("ld: cannot find", "undefined reference to", "error LNK", "ld returned 1"),
        what="A module of {name} did not link",
    ),
    _stage(
        "compile-failed",
        Pattern("error", "错误", after=AT_LINE, then=r":|C\d|#"),
        Pattern("nvcc fatal", "nvcc error", "ptxas fatal", "internal compiler error"),
        Pattern("detected in the compilation of", "cc1plus: error", "gcc: error", "++: error"),
        Pattern("error: command '", "Error compiling objects", "ninja: build stopped"),
        what="A file of {name} did not compile",
    ),
    _stage(
        "setup-failed",
        exception(near=r"setup\.py', line|in run_setup"),
        Pattern("error: could not", "error: [Errno", "error: can't", "ERROR: Could not install"),
        Pattern("metadata-generation-failed"),
        *BUILD_FAILED,
        what="The setup.py of {name}, or its installer, failed",
    ),
)
OF_APEX = (
    _stage(
        "load-failed",
        exception(near=NAMES_APEX, kind="Import|ModuleNotFound|Syntax"),
        exception(near=r"apex/[\w/]+\.py', line \d+, in <module>(?!.*(?:apex/|Traceback))"),
        what="apex, or one of its extensions, failed on import",
        fix=_CHECK,
    ),
    _stage(
        "call-failed",
        exception(near=NAMES_APEX, says=_NOT_MEMORY),
        exception(says=_NOT_MEMORY),
        Pattern("AssertionError", "NotImplementedError", near=NAMES_APEX, not_after="raise|except"),
        Pattern("Fatal Python error:", then=r"(?:(?!File).)* File '[^']*/apex/"),
        what="A call into apex failed",
        fix=f"The fault may be in what the calling code passes to apex. {_CHECK}",
    ),
)
