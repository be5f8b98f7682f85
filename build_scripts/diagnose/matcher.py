"""Find patterns in flat text, quickly even if a log has their phrases on every line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

from apex_build.diagnose.patterns import ADJACENT, NEARBY, Pattern, flatten, followed_by_any

# A phrase seen this often is no longer looked for: a job of 1,000 ranks repeats each 1,000 times.
_MAX_MATCHES = 16
_MAX_MISSES = 500  # how often a phrase may occur without its surroundings before it is noisy

_REBUILD_AFTER = 50  # hits on one page that make it worth dropping phrases from the automaton
_WINDOW = 4096  # bounds how far a regex can run from each phrase


@dataclass
class PhraseSearch:
    """The state of the search for one phrase of a pattern."""

    pattern: Pattern
    phrase: str
    is_done: bool = False
    is_noisy: bool = False  # the phrase is common, and what follows it mostly does not fit
    _tried: int = 0
    _seen: int = 0
    # Hashes of text before it that did not fit. A large log is mostly the same lines again.
    _rejected: set[int] = field(default_factory=set)

    def confirm(self, flat: bytes, start: int, end: int) -> list[re.Match[bytes]] | None:
        found = None
        if self.pattern.may_precede(flat, end):
            found = self._look_around(flat, start, end)
        elif self._tried >= _MAX_MISSES:
            self.is_noisy = True
        self._seen += found is not None
        self._tried += 1
        self.is_done = self._seen >= _MAX_MATCHES or (
            self.pattern.hint and self._tried >= _MAX_MISSES
        )
        return found

    def _look_around(self, flat: bytes, start: int, end: int) -> list[re.Match[bytes]] | None:
        reach = NEARBY if self.pattern.near else ADJACENT
        surroundings = hash(flat[max(0, start - reach) : start])
        if surroundings in self._rejected:
            return None
        found = self.pattern.confirm(flat, start, end)
        if found is None and len(self._rejected) < _MAX_MISSES:
            self._rejected.add(surroundings)
        return found


class Matcher:
    """Finds phrases with one Aho-Corasick automaton, and noisy ones with a regex each."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._searches = [
            PhraseSearch(pattern, phrase) for pattern in patterns for phrase in pattern.phrases
        ]
        self._compile()

    def find(
        self, flat: bytes, starts: range
    ) -> Iterator[tuple[PhraseSearch, int, int, list[re.Match[bytes]]]]:
        """Yield each confirmed phrase that begins within `starts`, with its span."""
        hits = self._automaton.find_matches_as_indexes(flat, overlapping=True)
        candidates = [(self._quiet[index], start, end) for index, start, end in hits]
        for searches in self._noisy.values():
            candidates += _noisy_hits(searches, flat)
        for search, start, end in candidates:
            wanted = start in starts and not search.is_done
            if wanted and (found := search.confirm(flat, start, end)) is not None:
                yield search, start, end, found
        if len(candidates) > _REBUILD_AFTER and (
            any(s.is_done for s in self._searches) or any(s.is_noisy for s in self._quiet)
        ):
            self._compile()

    def _compile(self) -> None:
        self._searches = [search for search in self._searches if not search.is_done]
        self._quiet = [search for search in self._searches if not search.is_noisy]
        self._automaton = _automaton(tuple(search.phrase for search in self._quiet))
        self._noisy: dict[str, list[PhraseSearch]] = defaultdict(list)
        for search in self._searches:
            if search.is_noisy:
                self._noisy[search.phrase].append(search)


@lru_cache(maxsize=2)
def _automaton(phrases: tuple[str, ...]) -> BytesAhoCorasick:
    flat = [flatten(phrase.encode()) for phrase in phrases]
    return BytesAhoCorasick(flat, implementation=Implementation.DFA)


def _noisy_hits(
    searches: Sequence[PhraseSearch], flat: bytes
) -> Iterator[tuple[PhraseSearch, int, int]]:
    """Yield the places where the shared phrase is followed by what one of the patterns expects."""
    regex = followed_by_any(searches[0].phrase, tuple(search.pattern for search in searches))
    for first in range(0, len(flat), _WINDOW):
        for match in regex.finditer(flat, first, first + _WINDOW + 2 * ADJACENT):
            if match.start() < first + _WINDOW:
                yield from ((search, *match.span()) for search in searches)
