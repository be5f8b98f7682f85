"""Find the phrases of all patterns in flat text at once, and confirm each where it stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation

from apex_build.diagnose.patterns import Pattern, flatten

# A phrase seen this often is no longer looked for: a job of 1,000 ranks repeats each 1,000 times.
_MAX_MATCHES = 16
_MAX_TRIES = 500  # of a hint


@dataclass
class PhraseSearch:
    pattern: Pattern
    phrase: str
    tried: int = 0
    seen: int = 0

    @property
    def is_done(self) -> bool:
        return self.seen >= _MAX_MATCHES or (self.pattern.hint and self.tried >= _MAX_TRIES)


class Matcher:
    def __init__(self) -> None:
        self._searches = [PhraseSearch(p, phrase) for p in Pattern.ALL for phrase in p.phrases]

    def find(
        self, flat: bytes, starts: range
    ) -> Iterator[tuple[PhraseSearch, int, int, list[re.Match[bytes]]]]:
        """Yield each confirmed phrase that begins within `starts`, with its span."""
        self._searches = [search for search in self._searches if not search.is_done]
        automaton = _automaton(tuple(search.phrase for search in self._searches))
        for index, start, end in automaton.find_matches_as_indexes(flat, overlapping=True):
            search = self._searches[index]
            if start in starts and not search.is_done:
                search.tried += 1
                if (found := search.pattern.confirm(flat, start, end)) is not None:
                    search.seen += 1
                    yield search, start, end, found


@lru_cache(maxsize=2)
def _automaton(phrases: tuple[str, ...]) -> BytesAhoCorasick:
    flat = [flatten(phrase.encode()) for phrase in phrases]
    return BytesAhoCorasick(flat, implementation=Implementation.DFA)
