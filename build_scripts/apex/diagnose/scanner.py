"""Finds every sign in one pass over a log, in time proportional to its length."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from apex_build.apex.diagnose.matcher import Lookout
from apex_build.apex.diagnose.patterns import ADJACENT, IGNORED, NEARBY, Sighting, Sign, flatten
from apex_build.core.text import redact

_BEHIND = 3 * NEARBY  # in bytes of text, with room for the whitespace that flat text lacks
_AHEAD = 5 * ADJACENT
_STRIDE = 256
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
        """`start` to `stop`, in flat text."""
        lead, trail = flatten(self.text[: self.start]), flatten(self.text[self.stop :])
        return range(len(lead), len(self.flat) - len(trail))

    @cached_property
    def _milestones(self) -> list[int]:
        strides = (self.text[at : at + _STRIDE] for at in range(0, len(self.text), _STRIDE))
        return [0, *accumulate(len(flatten(stride)) for stride in strides)]

    def locate(self, flat_offset: int) -> int:
        """Where a character of the flat text is in the text."""
        stride = bisect_right(self._milestones, flat_offset) - 1
        base = stride * _STRIDE
        piece = self.text[base : base + _STRIDE]
        kept = [at for at, byte in enumerate(piece, base) if byte not in IGNORED]
        return kept[flat_offset - self._milestones[stride]]

    def line_at(self, flat_offset: int) -> int:
        return self.newlines_before + self.text.count(b"\n", 0, self.locate(flat_offset))

    def original(self, start: int, end: int) -> str:
        """flat[start:end] as the log spells it, without the breaks and margins of wrapping."""
        lines = self.text[self.locate(start) : self.locate(end - 1) + 1].splitlines()
        return _printable(b"".join(line.strip() for line in lines))

    def quote(self, start: int, end: int) -> str:
        """The line that holds flat[start:end], shortened if it is long."""
        first, last = self.locate(start), self.locate(end - 1) + 1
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


class Scanner:
    """Collects the sightings of some signs, one log after another."""

    def __init__(self, signs: Iterable[Sign]) -> None:
        self.sightings: list[Sighting] = []
        self._lookout = Lookout(signs)

    def scan(self, blocks: Iterable[bytes], log: int) -> bool:
        """Read one log, and return whether it held any text."""
        has_text = False
        for page in pages(blocks):
            has_text = has_text or bool(page.flat)
            self._search(page, log)
        return has_text

    def _search(self, page: Page, log: int) -> None:
        for watch, start, end, matches in self._lookout.find(page.flat, page.own):
            facts, line, text = _facts(page, matches), page.line_at(start), page.quote(start, end)
            end = max([end, *(match.end() for match in matches)])
            above, below = page.flat[max(0, start - NEARBY) : end], page.flat[end : end + ADJACENT]
            self.sightings.append(
                Sighting(watch.sign, watch.phrase, facts, log, line, text, above, below)
            )


def _facts(page: Page, matches: list[re.Match[bytes]]) -> dict[str, str]:
    """A path keeps its spaces and backslashes; anything else is a single word."""
    return {
        name: page.original(*match.span(name)) if name.endswith("path") else _printable(value)
        for match in matches
        for name, value in match.groupdict().items()
        if value
    }
