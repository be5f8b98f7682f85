"""Find every pattern in one pass over a log, in time proportional to its length."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

from ahocorasick_rs import BytesAhoCorasick, Implementation

from apex_build.core.text import redact
from apex_build.diagnose.cleanup import clean
from apex_build.diagnose.patterns import ADJACENT, IGNORED, NEARBY, Match, Pattern, flatten

# A phrase seen this often is no longer looked for: a job of 1,000 ranks repeats each 1,000 times.
_MAX_MATCHES = 16
_MAX_TRIES = 500  # of a hint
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


def _pages(blocks: Iterable[bytes]) -> Iterator[Page]:
    text, newlines, start = b"", 0, 0
    for block in blocks:
        text += block
        stop = len(text) - _AHEAD
        if stop > start + _BEHIND:
            yield Page(text, newlines, start, stop)
            newlines += text.count(b"\n", 0, stop - _BEHIND)
            text, start = text[stop - _BEHIND :], _BEHIND
    yield Page(text, newlines, start, len(text))


@dataclass
class _Search:
    pattern: Pattern
    phrase: str
    tried: int = 0
    seen: int = 0

    @property
    def is_done(self) -> bool:
        return self.seen >= _MAX_MATCHES or (self.pattern.hint and self.tried >= _MAX_TRIES)


class Scanner:
    """Finds the phrases of all patterns at once, and confirms each where it stands."""

    def __init__(self) -> None:
        self._searches = [_Search(p, phrase) for p in Pattern.ALL for phrase in p.phrases]
        self.has_text = False

    def scan(self, blocks: Iterable[str], log: int = 0) -> Iterator[Match]:
        for page in _pages(clean(blocks)):
            self.has_text = self.has_text or bool(page.flat)
            self._searches = [search for search in self._searches if not search.is_done]
            automaton = _automaton(tuple(search.phrase for search in self._searches))
            for index, start, end in automaton.find_matches_as_indexes(page.flat, overlapping=True):
                search = self._searches[index]
                if start in page.own and not search.is_done:
                    search.tried += 1
                    if match := _confirmed(search, page, start, end, log):
                        search.seen += 1
                        yield match


@lru_cache(maxsize=2)
def _automaton(phrases: tuple[str, ...]) -> BytesAhoCorasick:
    flat = [flatten(phrase.encode()) for phrase in phrases]
    return BytesAhoCorasick(flat, implementation=Implementation.DFA)


def _confirmed(search: _Search, page: Page, start: int, end: int, log: int) -> Match | None:
    if (found := search.pattern.confirm(page.flat, start, end)) is None:
        return None
    line = page.newlines_before + page.text.count(b"\n", 0, page.offsets[start])
    facts, text = _facts(page, found), page.quote(start, end)
    matched = max([end, *(match.end() for match in found)])
    above = page.flat[max(0, start - NEARBY) : max(matched, page.end_of_line(end))]
    below = page.flat[matched : matched + ADJACENT]
    return Match(search.pattern, search.phrase, facts, (log, line), text, above, below)


def _facts(page: Page, found: list[re.Match[bytes]]) -> dict[str, str]:
    """Return the named groups. A path gets its spaces and backslashes back."""
    return {
        name: page.original(*match.span(name)) if name.endswith("path") else _printable(value)
        for match in found
        for name, value in match.groupdict().items()
        if value
    }
