"""Patterns and signs for what a traceback says, which entries of several stages share."""

from apex_build.apex.diagnose.patterns import Sign

# The last frame of the traceback is apex's. Pastes drop frames, and ranks interleave theirs.
IN_APEX = r"apex/[\w/]+\.py(?:(?!File).){0,350}"
ELSEWHERE = (
    r"(?:File '(?!<stdin>)(?:(?!apex/)[^'])*', line|-packages/(?!/?apex)[\w/]+\.py)"
    r"(?:(?!File|apex).)*"
)

EXCEPTION = Sign(
    ("Error:", "Exception:"),
    after="[A-Za-z]",
    not_after="CalledProcess|ChildFailed",
    then=r"(?!Traceback|'''|subprocess\.)",
)
