"""The ways to repair C++ that uses what a library has removed. Each takes a rule's table.

Their results compile with the library's old releases too. A file's own definitions are left alone.
"""

from collections.abc import Iterator, Mapping, Sequence

from .cpp import CppFile, Splice, Token

_INCLUDE = "#include <{}>\n"
_NOT_TYPES = ("return", "else", "do", "const", "new")


def uses(file: CppFile, first: str, *rest: str) -> list[Token]:
    """Return where this run of tokens starts, unless with a member or a name of the file's own."""
    found = [token for token, *_ in file.find(first, *rest) if not file.is_qualified(token)]
    own = {token.text for token in found if _is_declared(file, token)}
    return [token for token in found if token.text not in own]


def _is_declared(file: CppFile, name: Token) -> bool:
    """Tell whether the name has a type, `struct` or `#define` before it, or a body after it."""
    before, after = file.beside(name, -1), file.beside(name, 1)
    has_type = before.isidentifier() and before not in _NOT_TYPES and after != "::"
    if has_type and "\n" not in file.code(file.tokens[name.index - 1], name):
        return True
    closing = file.closing(file.tokens[name.index + 1]) if after == "(" else None
    return closing is not None and file.beside(closing, 1) == "{"


def replace_headers(file: CppFile, table: Mapping[str, Sequence[str]]) -> Iterator[Splice]:
    """Include the headers that match a key only where they exist, and else those of its value."""
    conditional = {t.text[10:-1] for [t] in file.find("#include <.*>") if file.branches[t.index]}
    for pattern, successors in table.items():
        for [token] in file.find(f"#include <({pattern})>"):
            name = file.code(token, token).partition("include")[2].strip()  # with <> or ""
            both = {name[1:-1], *successors}
            is_a_choice = len(both) == 2 and both <= conditional
            if (test := f"__has_include({name})") not in file.text and not is_a_choice:
                others = "#else\n" * bool(successors) + "".join(map(_INCLUDE.format, successors))
                yield Splice(token, token, f"#if {test}\n#include {name}\n{others}#endif")


def define_macros(file: CppFile, table: Mapping[str, str]) -> Iterator[Splice]:
    """Define each macro that the file calls, for where none of its headers does."""
    for head, body in table.items():
        name = head.partition("(")[0]
        if (users := uses(file, name, r"\(")) and not any(file.find("define", name)):
            yield file.insert_above(users, f"#ifndef {name}\n#define {head} {body}\n#endif")


def stand_in(
    file: CppFile, users: Sequence[Token], guard: str, code: str, prefix: str = ""
) -> Iterator[Splice]:
    """Insert code for these users within an include guard, and put a prefix before their names."""
    if prefix:
        yield from (Splice(name, name, prefix + name.text) for name in users)
    if users and not any(file.find("define", guard)):
        yield file.insert_above(users, f"#ifndef {guard}\n#define {guard}\n{code.strip()}\n#endif")
