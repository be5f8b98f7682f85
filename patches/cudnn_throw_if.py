"""Inline `throw_if` of cudnn-frontend 0.7, which NVIDIA's wheels of it no longer have."""

from collections.abc import Iterator

from apex_build.patcher.cpp import CppFile, CppRule, Edit, Splice

# On one line, so that the lines below keep their numbers. It suits the old releases too.
STAND_IN = (
    "[](auto failed, const char* what, cudnnStatus_t code) "
    "{ if (failed()) throw cudnn_frontend::cudnnException(what, code); }"
)


def edits(file: CppFile) -> Iterator[Edit]:
    for first, _, name, opening in file.find("cudnn_frontend", "::", "throw_if", r"\("):
        has_status = len(file.arguments(opening)) == 3  # the oldest releases' exception has none
        if has_status and file.beside(opening, 1) == "[":
            yield Splice(first, name, STAND_IN)


RULE = CppRule(
    name="cudnn-throw-if",
    summary="Spell out cudnn-frontend's throw_if, which later releases lack",
    trigger="throw_if",
    edits=edits,
)
