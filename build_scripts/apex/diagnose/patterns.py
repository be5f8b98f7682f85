"""A sign is something that a tool prints; a sighting is where a log has it.

Signs are matched against *flat* text: all whitespace is gone, every kind of quote is `'` and every
backslash is `/`. That makes a line wrapped at any column equal to the whole one. Write phrases and
patterns with their spaces, which are dropped likewise.

Phrases are found at the speed of the disk, and patterns are tried wherever one is found. So choose
a phrase that a healthy build or run does not print on every line.
"""

import re
from dataclasses import dataclass
from functools import cache

IGNORED = bytes(range(0x21)) + b"\x7f*"
_ALIKE = bytes.maketrans(b'"`\\', b"''/")

# How far a pattern can see from its phrase, in flat characters.
ADJACENT = 400
NEARBY = 3000

# What gcc, clang, MSVC and nvcc print before the name of a header that they cannot find.
_NO_HEADER = (
    *("fatal error:", "fatale:", "Fehler:", "致命错误:", "嚴重錯誤:", "エラー:", "ошибка:"),
    *("open include file:", "open source file", "包括文件:"),
)
_SOURCE_CODE = r"(?:raise [\w.]+|print|warn|warning|\.error|\.info)\( f?'[^']*"


def flatten(text: bytes) -> bytes:
    return text.translate(_ALIKE, IGNORED)


@dataclass(frozen=True, eq=False)
class Sign:
    """A phrase, and patterns for its surroundings. Their named groups become facts."""

    says: str | tuple[str, ...]  # any one of these, literally
    then: str = ""  # follows at once
    after: str = ""  # comes right before
    not_after: str = ""
    near: str = ""  # is in the lines above, such as a frame of the traceback
    warning: bool = False  # the program goes on after printing this
    hint: bool = False  # only adds detail, so it is given up if its phrase keeps meaning nothing
    vague: bool = False  # too common to count unless the log is about apex

    @property
    def phrases(self) -> tuple[str, ...]:
        return (self.says,) if isinstance(self.says, str) else self.says

    def may_precede(self, flat: bytes, end: int) -> bool:
        """The quick half of `confirm`: what follows the phrase."""
        return not self.then or bool(compiled(self.then).match(flat, end, end + ADJACENT))

    def confirm(self, flat: bytes, start: int, end: int) -> list[re.Match[bytes]] | None:
        """The matches of the patterns around the phrase at flat[start:end]; None if one fails."""
        matches = []
        behind = max(0, start - ADJACENT)
        if self.then:
            if not (match := compiled(self.then).match(flat, end, end + ADJACENT)):
                return None
            matches.append(match)
        if self.after:
            if not (match := _ending(self.after).search(flat, behind, start)):
                return None
            matches.append(match)
        if self.not_after and _ending(self.not_after).search(flat, behind, start):
            return None
        if self.near:
            if not (match := compiled(self.near).search(flat, max(0, start - NEARBY), end)):
                return None
            matches.append(match)
        # People quote the line of apex that prints a message, which is no proof that it ran.
        return None if _ending(_SOURCE_CODE).search(flat, behind, start) else matches


def missing_header(*headers: str) -> Sign:
    """A compiler cannot find one of these headers, or one in a folder that ends with `/`."""
    names = "|".join(re.escape(name) + (r"[\w/.]*" if name[-1] == "/" else "") for name in headers)
    return Sign(_NO_HEADER, then=f"'?(?P<header>{names})[:']")


@cache
def followed_by_any(phrase: str, signs: tuple[Sign, ...]) -> re.Pattern[bytes]:
    """Matches the phrase where the `then` of one of these signs follows."""
    endings = re.sub(r"\(\?P<\w+>", "(?:", "|".join(sign.then for sign in signs))
    return re.compile(re.escape(flatten(phrase.encode())) + compiled(f"(?={endings})").pattern)


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.replace(" ", "").encode())


@cache
def _ending(pattern: str) -> re.Pattern[bytes]:
    return compiled(rf"(?:{pattern})\Z")


@dataclass(frozen=True)
class Sighting:
    sign: Sign
    phrase: str
    facts: dict[str, str]
    log: int  # which of the logs given
    line: int
    text: str
    above: bytes  # flat text, up to the end of what matched
    below: bytes

    @property
    def position(self) -> tuple[int, int]:
        return self.log, self.line
