"""A Pattern describes a message that a tool prints; a Match is where a log has it.

Patterns are matched against *flat* text: all whitespace is gone, every kind of quote is `'` and
every backslash is `/`. That makes a line wrapped at any column equal to the whole one. Write
phrases and regexes with their spaces, which are dropped likewise.

Finding a phrase is cheap, but the regexes run wherever it is found. So choose a phrase that a
healthy build or run does not print on every line.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

IGNORED = bytes(range(0x21)) + b"\x7f*"
_ALIKE = bytes.maketrans(b'"`\\', b"''/")

# How far a regex can see from its phrase, in flat characters.
ADJACENT = 400
NEARBY = 3000

# What gcc, clang, MSVC and nvcc print before the name of a header that they cannot find.
_NO_HEADER = (
    *("fatal error:", "fatale:", "Fehler:", "致命错误:", "嚴重錯誤:", "エラー:", "ошибка:"),
    *("open include file:", "open source file", "包括文件:"),
)
AT_LINE = r"[:(]\d+[:\d)]*:? (?:fatal|catastrophic)?"  # between a file's name and "error"
OUTSIDE_APEX = r"File '(?:(?!apex/)[^'])*\.py', line(?:(?!File|apex).)*"  # as the last frame
_SOURCE_CODE = r"(?:raise [\w.]+|print|warn|warning|\.error|\.info)\( f?'[^']*"


def flatten(text: bytes) -> bytes:
    return text.translate(_ALIKE, IGNORED)


class Pattern:
    """Literal phrases, and regexes for the text around them. Their named groups become facts."""

    ALL: ClassVar[list["Pattern"]] = []  # a log is searched for every one that has been made

    def __init__(
        self,
        *phrases: str,  # any one of these
        then: str = "",  # follows at once
        after: str = "",  # comes right before
        not_after: str = "",
        near: str = "",  # is in the lines above, such as a frame of the traceback
        warning: bool = False,  # the program goes on after printing this
        hint: bool = False,  # the search for it may stop after many misses
        vague: bool = False,  # any package can give this, so the log must show whose it is
    ) -> None:
        self.phrases, self.then, self.after, self.not_after = phrases, then, after, not_after
        self.near, self.warning, self.hint, self.vague = near, warning, hint, vague
        self.ALL.append(self)

    def confirm(self, flat: bytes, start: int, end: int) -> list[re.Match[bytes]] | None:
        """Match the regexes around the phrase at flat[start:end]. Return None if one fails."""
        found = []
        behind = max(0, start - ADJACENT)
        if self.then:
            if not (match := compiled(self.then).match(flat, end, end + ADJACENT)):
                return None
            found.append(match)
        if self.after:
            if not (match := _ending(self.after).search(flat, behind, start)):
                return None
            found.append(match)
        if self.not_after and _ending(self.not_after).search(flat, behind, start):
            return None
        if self.near:
            if not (match := compiled(self.near).search(flat, max(0, start - NEARBY), end)):
                return None
            found.append(match)
        # People quote the line of apex that prints a message, which is no proof that it ran.
        return None if _ending(_SOURCE_CODE).search(flat, behind, start) else found


def missing_header(*headers: str, not_after: str = "", vague: bool = False) -> Pattern:
    """Match a compiler's failure to find one of these headers; `name/` stands for a folder."""
    names = "|".join(re.escape(name) + (r"[\w/.]*" if name[-1] == "/" else "") for name in headers)
    return Pattern(*_NO_HEADER, then=f"'?(?P<header>{names})[:']", not_after=not_after, vague=vague)


@cache
def compiled(regex: str) -> re.Pattern[bytes]:
    return re.compile(regex.replace(" ", "").encode())


@cache
def _ending(regex: str) -> re.Pattern[bytes]:
    return compiled(rf"(?:{regex})\Z")


@dataclass(frozen=True)
class Match:
    pattern: Pattern
    phrase: str
    facts: dict[str, str]
    position: tuple[int, int]  # which of the logs given, and the line
    text: str
    above: bytes  # flat text, up to the end of its line
    below: bytes
