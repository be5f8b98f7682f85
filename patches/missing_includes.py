"""Add the standard headers that some kernels omit, and that CUDA 13's no longer include."""

from collections.abc import Iterator

from apex_build.patcher.cpp import CppFile, CppRule, Edit, Splice

HEADERS = {
    "array": "array",
    "function": "functional",
    "optional|nullopt": "optional",
    "tuple|make_tuple|tie": "tuple",
}


def edits(file: CppFile) -> Iterator[Edit]:
    if any(file.find(r"#include <(ATen|c10|torch)/.*")):  # torch includes them all
        return
    missing = "".join(
        f"#include <{header}>\n"
        for names, header in HEADERS.items()
        if any(file.find("std", "::", names)) and not any(file.find(f"#include <{header}>"))
    )
    if missing:
        first = file.tokens[0]  # the one place that is outside of every #if and namespace
        yield Splice(first, first, missing + file.code(first, first))


RULE = CppRule(
    name="missing-includes",
    summary="Include the standard headers that a file uses and CUDA 13 no longer brings",
    trigger=rf"std\s*::\s*({'|'.join(HEADERS)})\b",
    edits=edits,
)
