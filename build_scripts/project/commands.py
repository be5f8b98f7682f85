"""Splits a shell script, a Dockerfile or a manual into commands, without running anything.

Quotes are dropped rather than obeyed. That reads `bash -c "..."` and pip's quoted lists of flags
as the words that they hold, and an apostrophe in prose does no harm.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#.*")
# Docker lets comments and empty lines stand inside a continued line.
_CONTINUATION = re.compile(r"\\[ \t]*\n(?:[ \t]*\n)*")
_TOKEN = re.compile(
    r"""(?P<end>\n|&&|[;|()])
      | \w+=(?:"[^"\n]*"|'[^'\n]*')
      | (?:\$\{\{[^}\n]*\}\}|\$\([^)\n]*\)|&(?!&)|[^\s;|()&])+""",
    re.VERBOSE,
)
# $A, ${A}, ${A:-default}, make's $(A), and a workflow's ${{ env.A }}.
_VARIABLE = re.compile(r"\$(?:\{\{\s*env\.|[{(])(\w+)(?::?[-=]([^}]*))?\s*(?:\}\}?|\))|\$(\w+)")
_COMPUTED = re.compile(r"\$\([^)]*\)|\$\{\{.*?\}\}")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
_MAX_VALUE = 4096  # a value that repeats itself doubles with each line


class Word(NamedTuple):
    text: str
    line: int  # where the text is written, which for a variable is where that is set


def logical_lines(text: str) -> str:
    """Blank comments, and turn each continued line's end into a \\r, so that lines still count."""
    return _CONTINUATION.sub(lambda end: " " + "\r" * end[0].count("\n"), _COMMENT.sub("", text))


def commands(text: str) -> Iterator[list[Word]]:
    """Yield the words of each command, with the variables that the text sets filled in."""
    text = logical_lines(text) + "\n"
    variables: dict[str, Word] = {}
    words: list[Word] = []
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\r", position, token.start())
        position = token.start()
        if not token["end"]:
            word = _expand(Word(re.sub(r"""\\?["'`]""", "", token[0]), line), variables)
            if assigned := _ASSIGNMENT.fullmatch(word.text):
                variables[assigned[1]] = Word(assigned[2], word.line)
            words += [word] if assigned else [Word(part, word.line) for part in word.text.split()]
        elif words:
            yield _with_assignment(words, variables)
            words = []
        line += token[0] == "\n"


def _with_assignment(words: list[Word], variables: dict[str, Word]) -> list[Word]:
    """Record `ENV A b`, make's `A ?= b` or YAML's `A: b`, and rewrite it as `A=b`."""
    joined = " ".join(word.text for word in words)
    if not (found := re.fullmatch(r"(?:ENV (\w+)|(\w+) [:?]?=|([A-Z_\d]+):) (.+)", joined)):
        return words
    name = found[1] or found[2] or found[3]
    variables[name] = Word(found[4], words[-1].line)
    return [Word(f"{name}={found[4]}", words[-1].line)]


def _expand(word: Word, variables: dict[str, Word]) -> Word:
    lines = [word.line]

    def value(use: re.Match[str]) -> str:
        name = use[1] or use[3]
        if name not in variables and use[2]:
            variables[name] = Word(use[2], word.line)
        if not (known := variables.get(name)):
            return f"${name}"
        lines.append(known.line)
        return known.text

    text = _COMPUTED.sub("$(...)", _VARIABLE.sub(value, word.text))
    return Word(text[:_MAX_VALUE], lines[-1])
