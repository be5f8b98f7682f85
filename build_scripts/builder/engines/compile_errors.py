"""Finds the line that matters in a failed compile's output."""

import re

from apex_build.builder.includes import is_torch
from apex_build.builder.workspace import Workspace
from apex_build.core.errors import ApexBuildError, Finding, ToolError, UnsupportedError
from apex_build.core.secrets import mask

_ERROR = re.compile(
    r"^\S.*?(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)) ?: (?:fatal |catastrophic )?error\b.*"
    r"|^(?:nvcc|ptxas|nvlink|fatbinary)\b.*\b(?:fatal|error) *:.*"
    r"|^\S.* : (?:fatal )?error LNK\d+.*"
    r"|^\S*(?:ld|cc1plus|\+\+)(?:\.\w+)?: (?!warning|.*: in function ).*"
    r"|^\S.*: undefined reference to .*"
)
_KILLED = re.compile(r"Killed\b|died due to signal 9|out of memory|virtual memory exhausted")
_ABSENT = re.compile(r"fatal error: (\S+): No such file")
_NO_LIBRARY = re.compile(r"cannot find -l([^\s:]+)")
_CONTEXT_LINES = 3


def was_killed(output: str) -> bool:
    return any(_KILLED.search(line) for line in output.splitlines() if len(line) < 300)


def first_error(output: str, workspace: Workspace) -> tuple[str, ...]:
    """Return the first error and the source that it quotes, with paths as in the user's tree."""
    lines = [line for line in output.splitlines() if line.strip()]
    start = next((n for n, line in enumerate(lines) if _ERROR.match(line)), None)
    if start is None:
        return tuple(_as_in_tree(line, workspace) for line in lines[-_CONTEXT_LINES:])
    quoted = lines[start + 1 : start + _CONTEXT_LINES]
    shown = [lines[start], *(line for line in quoted if line.startswith(" "))]
    return tuple(_as_in_tree(line, workspace) for line in shown)


def _as_in_tree(line: str, workspace: Workspace) -> str:
    line = mask(workspace.relative(line))  # before a secret is cut in two
    return re.sub(r"(?<![\w/.-])(/proc/self/cwd/)?src[/\\]", "", line)[:400]


def compile_error(output: str, workspace: Workspace, *, killed: bool = False) -> ApexBuildError:
    evidence = first_error(output, workspace)
    log = f"The whole log: {workspace.log}"
    if killed or was_killed(output):
        return UnsupportedError(
            "out-of-memory",
            "The compiler was killed even when it ran alone, most likely for lack of memory.",
            f"Give the build 4 GB of memory or more. {log}",
            evidence,
        )
    if "No space left on device" in output:
        fix = f"Set TMPDIR to a folder with more room. {log}"
        return UnsupportedError("disk-full", "The disk filled up while compiling.", fix, evidence)
    cause, fix = "Compiling failed.", "Correct that file (--patch FILE applies a diff)."
    first = evidence[0] if evidence else ""
    if (absent := _ABSENT.search(first)) and not is_torch(absent[1]):
        cause = f"The header {absent[1]} was not found."
        fix = (
            "Install the library's development package, or give its folder with --env CPATH=DIR. "
            "If an sdist lacks it, give the package's git URL."
        )
    elif absent := _NO_LIBRARY.search(first):
        cause = f"The library lib{absent[1]} was not found."
        fix = "Install its development package, or give its folder with --env LIBRARY_PATH=DIR."
    return ToolError(Finding("compile-failed", cause, fix, evidence), output)
