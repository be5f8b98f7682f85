"""Rename a package's own `lerp`, which clashes with the one that C++20's <math.h> brings.

It cannot simply be dropped: std::lerp rounds differently, and apex's takes its arguments in another
order. A macro renames it, since the users of a header are in other files.
https://github.com/NVIDIA/apex/pull/1985
"""

from collections.abc import Iterator

from apex_build.patcher.cpp import CppFile, CppRule, Edit, Token, Unmatched

RENAME = """\
#if __cplusplus > 201703L
#include <math.h>
#define lerp apex_build_lerp
#endif"""


def edits(file: CppFile) -> Iterator[Edit]:
    is_own = any(_defines(file, name, opening) for name, opening in file.find("lerp", r"\("))
    if is_own and not any(file.find("define", "lerp")):
        names = [name for [name] in file.find("lerp")]
        if others := [name for name in names if file.is_qualified(name)]:
            yield Unmatched(others[0], "the file's own lerp cannot be renamed without this one")
        else:
            yield file.insert_above(names, RENAME)


def _defines(file: CppFile, name: Token, opening: Token) -> bool:
    closing = file.closing(opening)
    has_body = closing is not None and file.beside(closing, 1) in ("{", "noexcept")
    return has_body and not file.is_qualified(name) and _is_global(file, name)


def _is_global(file: CppFile, name: Token) -> bool:
    """Tell whether the name is at global scope or in anonymous namespaces only."""
    scopes: list[str] = []
    for [brace] in file.find("[{}]", within=file.tokens[: name.index]):
        scopes = [*scopes, file.beside(brace, -1)] if brace.text == "{" else scopes[:-1]
    return set(scopes) <= {"namespace"}


RULE = CppRule(
    name="lerp-clash",
    summary="Rename a package's own lerp, which clashes with that of C++20",
    trigger=r"lerp\s*\(",
    edits=edits,
    general=True,
)
