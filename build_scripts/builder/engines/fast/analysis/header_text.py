"""Searches the text of library headers, in every branch of their #if."""

import re
from functools import cache
from pathlib import Path
from typing import Literal

ARCH_LIST = "__CUDA_ARCH_LIST__"
_NO_CODE = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
# Asking whether there is a list, or naming an inline namespace after it, changes no code.
_IGNORES_VALUE = re.compile(r"\b(defined|ifn?def)\b[ (]*\w+|\binline namespace\b[^{;#]*\{")
_STARTS_EXPRESSION = ("return", "else", "do", "throw", "co_return", "co_await", "co_yield")


@cache
def header_mentioning(root: Path, headers: frozenset[str], word: str) -> str | None:
    """Return one of these headers that has the word anywhere in its text."""
    return next((h for h in sorted(headers) if _mentions(root, h, word)), None)


@cache
def header_calling(root: Path, headers: frozenset[str], name: str) -> str | None:
    """Return one of these headers that may call a function by its name alone, with no scope."""
    having = (h for h in sorted(headers) if _mentions(root, h, name))
    return next((h for h in having if _may_call(_code(root, h), name)), None)


@cache
def arch_list_use(root: Path, header: str) -> Literal["directive", "code"] | None:
    """Tell where a header uses the list of architectures that are built, if it does."""
    if not _mentions(root, header, ARCH_LIST):
        return None
    code = _IGNORES_VALUE.sub("", _code(root, header))
    if re.search(rf"(?m)^\s*#.*{ARCH_LIST}", code):
        return "directive"
    return "code" if ARCH_LIST in code else None


@cache
def read_header(root: Path, header: str) -> bytes:
    return (root / header).read_bytes()


@cache
def _mentions(root: Path, header: str, word: str) -> bool:
    text, plain = read_header(root, header) if header else b"", word.encode("latin-1")
    return plain in text and bool(re.search(rb"(?<!\w)%b(?!\w)" % re.escape(plain), text))


@cache
def _code(root: Path, header: str) -> str:
    text = read_header(root, header).decode("latin-1")
    return _NO_CODE.sub(" ", re.sub(r"\\\r?\n", "", text))


def _may_call(code: str, name: str) -> bool:
    """Pass over a member, a qualified name, and a declaration, which has a type before the name."""
    # A directive is no type, whatever word it ends in. Nor is a macro's name.
    code = re.sub(r"(?m)^\s*#\s*(define\s+\w+|.*)", ";", code)
    # Searched backwards, so that the pattern starts with the name, which is quick to find.
    backwards = rf"{re.escape(name[::-1])}(?<!\w{re.escape(name[::-1])})\b(?=\s*(\w+|::|>-|\S))"
    before = (token[::-1] for token in re.findall(backwards, code[::-1]))
    return any(
        token in _STARTS_EXPRESSION or not re.fullmatch(r"\w+|::|->|\.", token) for token in before
    )
