"""Find every pattern in one pass over a log, in time proportional to its length."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from apex_build.core.text import redact
from apex_build.diagnose.matcher import Matcher
from apex_build.diagnose.patterns import ADJACENT, IGNORED, NEARBY, Match, flatten

_BEHIND = 3 * NEARBY  # in bytes of text, with room for the whitespace that flat text lacks
_AHEAD = 5 * ADJACENT
_IS_KEPT = bytes(byte not in IGNORED for byte in range(256))
_QUOTED = 160  # bytes of evidence on each side of a phrase
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Page:
    """A block of text, with the end of the one before and the start of the next around it."""

    text: bytes
    newlines_before: int
    start: int  # text[start:stop] is on no other page
    stop: int

    @cached_property
    def flat(self) -> bytes:
        return flatten(self.text)

    @cached_property
    def own(self) -> range:
        """The range from `start` to `stop`, in flat text."""
        lead, trail = flatten(self.text[: self.start]), flatten(self.text[self.stop :])
        return range(len(lead), len(self.flat) - len(trail))

    @cached_property
    def offsets(self) -> Sequence[int]:
        """For each byte of the flat text, its offset in the text."""
        return array("I", compress(range(len(self.text)), self.text.translate(_IS_KEPT)))

    def end_of_line(self, end: int) -> int:
        """Return the flat offset at which the line that holds flat[end - 1] ends."""
        last = self.offsets[end - 1] + 1
        return end + len(flatten(self.text[last : last + ADJACENT].partition(b"\n")[0]))

    def original(self, start: int, end: int) -> str:
        """Return flat[start:end] as the log spells it, with wrapped lines joined."""
        lines = self.text[self.offsets[start] : self.offsets[end - 1] + 1].splitlines()
        return _printable(b"".join(line.strip() for line in lines))

    def quote(self, start: int, end: int) -> str:
        """Return the line that holds flat[start:end], shortened if it is long."""
        first, last = self.offsets[start], self.offsets[end - 1] + 1
        lead = self.text[max(0, first - _QUOTED) : first].replace(b"\r", b"\n").rpartition(b"\n")[2]
        trail = self.text[last : last + _QUOTED].replace(b"\r", b"\n").partition(b"\n")[0]
        if len(lead) == _QUOTED:
            # From a word's start, so that no half of a URL slips past `redact`.
            lead = b"..." + (lead.partition(b" ")[2] or lead.rpartition(b"@")[2])
        if len(trail) == _QUOTED:
            trail = re.sub(rb"://[^ /]*$", b"", trail) + b"..."
        return redact(_printable(lead + self.text[first:last] + trail)).strip()


def _printable(raw: bytes) -> str:
    return _UNPRINTABLE.sub("", raw.decode("utf-8", "ignore").replace("\t", " "))


def pages(blocks: Iterable[bytes]) -> Iterator[Page]:
    text, newlines, start = b"", 0, 0
    for block in blocks:
        text += block
        stop = len(text) - _AHEAD
        if stop > start + _BEHIND:
            yield Page(text, newlines, start, stop)
            newlines += text.count(b"\n", 0, stop - _BEHIND)
            text, start = text[stop - _BEHIND :], _BEHIND
    yield Page(text, newlines, start, len(text))


def matches_on(page: Page, matcher: Matcher, log: int) -> Iterator[Match]:
    for search, start, end, found in matcher.find(page.flat, page.own):
        line = page.newlines_before + page.text.count(b"\n", 0, page.offsets[start])
        facts, text = _facts(page, found), page.quote(start, end)
        matched = max([end, *(match.end() for match in found)])
        above = page.flat[max(0, start - NEARBY) : max(matched, page.end_of_line(end))]
        below = page.flat[matched : matched + ADJACENT]
        yield Match(search.pattern, search.phrase, facts, log, line, text, above, below)


def _facts(page: Page, found: list[re.Match[bytes]]) -> dict[str, str]:
    """Return the named groups. A path gets its spaces and backslashes back."""
    return {
        name: page.original(*match.span(name)) if name.endswith("path") else _printable(value)
        for match in found
        for name, value in match.groupdict().items()
        if value
    }
