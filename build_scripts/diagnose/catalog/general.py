"""One diagnosis for each stage, for a failure of apex that no other entry knows."""

from apex_build.diagnose.attribution import BUILD_FAILED, NAMES_APEX
from apex_build.diagnose.diagnosis import GENERAL, Diagnosis
from apex_build.diagnose.patterns import AT_LINE, Pattern

_BUILD = (
    "apex-build checks the toolchain, picks a revision that suits torch and repairs its known "
    "faults:\n  {build} --install"
)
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


def _stage(id: str, *patterns: Pattern, example: str, what: str, fix: str = _BUILD) -> Diagnosis:
    cause = (
        f"{what}. No specific cause is known, so this advice is general."
        "[[ Python is {python}.]][[ torch is {torch}.]][[ CUDA is {toolkit}.]]"
    )
    return Diagnosis(id, *patterns, example=example, cause=cause, fix=fix, fallback=GENERAL)


# The earliest error in the log picks the entry. Of two that match one line, the first does.
ENTRIES = (
    _stage(
        "link-failed",
        Pattern("ld: cannot find", "undefined reference to", "error LNK", "ld returned 1"),
        example="building 'amp_C' extension\n/usr/bin/ld: cannot find -lcudart",
        what="An extension of apex did not link",
    ),
    _stage(
        "compile-failed",
        Pattern("error", "错误", after=AT_LINE, then=r":|C\d|#"),
        Pattern("nvcc fatal", "nvcc error", "ptxas fatal", "internal compiler error"),
        Pattern("detected in the compilation of", "cc1plus: error", "gcc: error", "++: error"),
        Pattern("error: command '", "Error compiling objects", "ninja: build stopped"),
        example='csrc/welford.cu(31): error: identifier "__shfl_down" is undefined',
        what="A file of apex did not compile",
    ),
    _stage(
        "setup-failed",
        exception(near=r"setup\.py', line|in run_setup"),
        Pattern("error: could not", "error: [Errno", "error: can't", "ERROR: Could not install"),
        Pattern("metadata-generation-failed"),
        *BUILD_FAILED,
        example="  File \"/src/apex/setup.py\", line 9, in <module>\nKeyError: 'HOME'",
        what="apex's setup.py, or its installer, failed",
    ),
    _stage(
        "load-failed",
        exception(near=NAMES_APEX, kind="Import|ModuleNotFound|Syntax"),
        exception(near=r"apex/[\w/]+\.py', line \d+, in <module>(?!.*(?:apex/|Traceback))"),
        example='  File "/env/apex/mlp/mlp.py", line 5, in <module>\nOSError: invalid ELF header',
        what="apex, or one of its extensions, failed on import",
        fix=_CHECK,
    ),
    _stage(
        "call-failed",
        exception(near=NAMES_APEX, says=_NOT_MEMORY),
        exception(says=_NOT_MEMORY),
        Pattern("AssertionError", "NotImplementedError", near=NAMES_APEX, not_after="raise|except"),
        Pattern("Fatal Python error:", then=r"(?:(?!File).)* File '[^']*/apex/"),
        example='  File "/env/apex/amp/scaler.py", line 94, in unscale\nZeroDivisionError: by zero',
        what="A call into apex failed",
        fix=f"The fault may be in what the calling code passes to apex. {_CHECK}",
    ),
)
