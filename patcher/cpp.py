"""Runs rules on C++ and CUDA. They match tokens, so they never edit comments or strings."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from .rule import Miss, Rewrite, Rule, run_rules

_TOKEN = re.compile(
    r"""
      (?P<skip> \A\xef\xbb\xbf | \s+ | \\\r?\n | //(?:\\\r?\n|[^\n])* | /\*.*?(?:\*/|\Z) )
    | \#[ \t]*include[ \t]* (?P<header> <[^>\n]*> | "[^"\n]*" )
    | (?:u8|[uUL])? R"(?P<fence>[^\s()\\]{0,16})\( .*? \)(?P=fence)"
    | (?:u8|[uUL])? (?: "(?:\\\r\n|\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
    | \.?\d (?:[eEpP][+-]|'\w|[\w.])*
    | \w+ | :: | -> | \#\# | .
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True, slots=True)
class Token:
    """A token. A whole `#include` is one, and its text is always spelt `#include <name>`."""

    text: str
    index: int
    start: int
    end: int


@dataclass(frozen=True)
class Splice:
    """Replace the tokens from `first` to `last` with text. `\\n` becomes the file's newline."""

    first: Token
    last: Token
    new: str


@dataclass(frozen=True)
class Unmatched:
    """Report a place that has the rule's problem in a form that it cannot rewrite."""

    token: Token
    what: str


Edit = Splice | Unmatched


class CppFile:
    def __init__(self, text: str) -> None:
        self.text = text
        matches = (match for match in _TOKEN.finditer(text) if not match["skip"])
        self.tokens = [
            Token(f"#include <{m['header'][1:-1]}>" if m["header"] else m[0], n, *m.span())
            for n, m in enumerate(matches)
        ]

    def find(self, *pattern: str, within: Sequence[Token] | None = None) -> Iterator[list[Token]]:
        """Yield every run of tokens that match these regular expressions, one for each token."""
        tokens = self.tokens if within is None else within
        first, *rest = (re.compile(each).fullmatch for each in pattern)
        starts = set(filter(first, {token.text for token in tokens}))
        for n, token in enumerate(tokens[: max(len(tokens) - len(rest), 0)] if starts else ()):
            if token.text in starts and all(m(tokens[n + k].text) for k, m in enumerate(rest, 1)):
                yield list(tokens[n : n + len(pattern)])

    def beside(self, token: Token, offset: int) -> str:
        """Return the text of the token `offset` places away; empty past either end."""
        index = token.index + offset
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def is_qualified(self, name: Token) -> bool:
        before, scope = self.beside(name, -1), self.beside(name, -2)
        has_scope = scope == ">" or (scope.isidentifier() and scope != "return")
        return before in (".", "->") or (before == "::" and has_scope)

    def closing(self, opening: Token) -> Token | None:
        depth = 0
        for token in self.tokens[opening.index :]:
            depth += _DEPTH.get(token.text, 0)
            if depth == 0:
                return token
        return None

    def arguments(self, opening: Token) -> list[list[Token]]:
        """Split the brackets that open here into arguments; none if they never close."""
        closing = self.closing(opening)
        if closing is None:
            return []
        found: list[list[Token]] = [[]]
        depth = 0
        for token in self.tokens[opening.index + 1 : closing.index]:
            depth += _DEPTH.get(token.text, 0)
            if token.text == "," and depth == 0:
                found.append([])
            else:
                found[-1].append(token)
        return found

    def code(self, first: Token, last: Token) -> str:
        return self.text[first.start : last.end]

    def line(self, token: Token) -> int:
        return self.text.count("\n", 0, token.start) + 1

    @cached_property
    def branches(self) -> list[tuple[int, ...]]:
        """For each token, the indexes of the `#if`, `#elif` and `#else` that it lies under."""
        found: list[tuple[int, ...]] = []
        under: tuple[int, ...] = ()
        for token in self.tokens:
            directive = token.text if self.beside(token, -1) == "#" else ""
            if directive.startswith(("el", "endif")):
                under = under[:-1]
            if directive.startswith(("el", "if")):
                under += (token.index,)
            found.append(under)
        return found

    def insert_above(self, users: Sequence[Token], code: str) -> Splice:
        """Insert lines after the last `#include` above these tokens that is compiled whenever they
        are, and is outside all brackets. Without one, they go before the first token."""
        first, needed = self.tokens[0], {self.branches[user.index] for user in users}
        place, lines = first.start, f"{code}\n"
        depth, is_after_include = 0, False
        for token in self.tokens[: min(user.index for user in users)]:
            depth += _DEPTH.get(token.text, 0)
            if token.text != "#":
                ends_if = is_after_include and token.text == "endif"
                is_after_include = ends_if or token.text.startswith("#include")
                under = self.branches[token.index]
                if is_after_include and not depth and all(n[: len(under)] == under for n in needed):
                    place, lines = token.end, f"\n{code}"
        gap = Token("", 0, place, place)
        return Splice(gap, gap, lines)


@dataclass(frozen=True, kw_only=True)
class CppRule(Rule):
    edits: Callable[[CppFile], Iterable[Edit]]
    files: tuple[str, ...] = ("*.cpp", "*.cc", "*.cu", "*.cuh", "*.h", "*.hpp")


def rewrite_cpp(content: bytes, rules: Sequence[CppRule]) -> Rewrite:
    # Latin-1 maps any byte to one character and back. The tokenizer skips a UTF-8 BOM.
    text = content.decode("latin-1")
    rules = [rule for rule in rules if rule.is_triggered_by(text)]
    if not rules:
        return Rewrite(content)
    file, applied, misses = run_rules(CppFile(text), rules, _one_pass)
    return Rewrite(file.text.encode("latin-1"), applied, misses)


def _one_pass(file: CppFile, rule: CppRule) -> CppFile | list[Miss]:
    edits = list(rule.edits(file))
    if splices := [edit for edit in edits if isinstance(edit, Splice)]:
        return CppFile(_spliced(file.text, splices))
    return [Miss(rule.name, file.line(e.token), e.what) for e in edits if isinstance(e, Unmatched)]


def _spliced(text: str, splices: list[Splice]) -> str:
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    pieces: list[str] = []
    position = 0
    for splice in sorted(splices, key=lambda each: (each.first.start, each.last.end)):
        if splice.first.start >= position:  # a nested splice waits for the next pass
            new = re.sub(r"(?<!\r)\n", newline, splice.new)
            pieces += [text[position : splice.first.start], new]
            position = splice.last.end
    return "".join(pieces) + text[position:]
