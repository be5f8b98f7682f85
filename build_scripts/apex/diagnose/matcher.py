"""Finds signs in flat text, and stays quick when a log has their phrases on every line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ahocorasick_rs import BytesAhoCorasick, Implementation

from apex_build.apex.diagnose.patterns import ADJACENT, NEARBY, Sign, flatten, followed_by_any

# A phrase seen this often is no longer looked for: a job of 1,000 ranks repeats each 1,000 times.
ENOUGH = 16
PATIENCE = 500  # with a phrase that is there, but not its surroundings

_WORTH_COMPILING = 50  # finds on one page that the search should no longer bring up
_WINDOW = 4096  # bounds how far a pattern can run from each phrase


@dataclass
class Watch:
    """The search for one phrase of a sign."""

    sign: Sign
    phrase: str
    is_done: bool = False
    is_noisy: bool = False  # the phrase is common, and mostly goes on in another way
    _tried: int = 0
    _seen: int = 0
    # Hashes of text before it that did not fit. A large log is mostly the same lines again.
    _rejected: set[int] = field(default_factory=set)

    def confirm(self, flat: bytes, start: int, end: int) -> list[re.Match[bytes]] | None:
        matches = None
        if self.sign.may_precede(flat, end):
            matches = self._look_around(flat, start, end)
        elif self._tried >= PATIENCE:
            self.is_noisy = True
        self._seen += matches is not None
        self._tried += 1
        self.is_done = self._seen >= ENOUGH or (self.sign.hint and self._tried >= PATIENCE)
        return matches

    def _look_around(self, flat: bytes, start: int, end: int) -> list[re.Match[bytes]] | None:
        reach = NEARBY if self.sign.near else ADJACENT
        surroundings = hash(flat[max(0, start - reach) : start])
        if surroundings in self._rejected:
            return None
        matches = self.sign.confirm(flat, start, end)
        if matches is None and len(self._rejected) < PATIENCE:
            self._rejected.add(surroundings)
        return matches


class Lookout:
    """One automaton finds all phrases, except noisy ones: a pattern sifts those outside Python."""

    def __init__(self, signs: Iterable[Sign]) -> None:
        self._watches = [Watch(sign, phrase) for sign in signs for phrase in sign.phrases]
        self._compile()

    def find(
        self, flat: bytes, starts: range
    ) -> Iterator[tuple[Watch, int, int, list[re.Match[bytes]]]]:
        """Each sign whose phrase begins within `starts`, with that phrase's place."""
        found = self._automaton.find_matches_as_indexes(flat, overlapping=True)
        candidates = [(self._quiet[index], start, end) for index, start, end in found]
        for watches in self._noisy.values():
            candidates += _sifted(watches, flat)
        for watch, start, end in candidates:
            wanted = start in starts and not watch.is_done
            if wanted and (matches := watch.confirm(flat, start, end)) is not None:
                yield watch, start, end, matches
        if len(candidates) > _WORTH_COMPILING and self._is_outdated():
            self._compile()

    def _is_outdated(self) -> bool:
        return any(w.is_done for w in self._watches) or any(w.is_noisy for w in self._quiet)

    def _compile(self) -> None:
        self._watches = [watch for watch in self._watches if not watch.is_done]
        self._quiet = [watch for watch in self._watches if not watch.is_noisy]
        phrases = [flatten(watch.phrase.encode()) for watch in self._quiet]
        self._automaton = BytesAhoCorasick(phrases, implementation=Implementation.DFA)
        self._noisy: dict[str, list[Watch]] = defaultdict(list)
        for watch in self._watches:
            if watch.is_noisy:
                self._noisy[watch.phrase].append(watch)


def _sifted(watches: Sequence[Watch], flat: bytes) -> Iterator[tuple[Watch, int, int]]:
    """Where the phrase that these share goes on as one of their signs expects."""
    pattern = followed_by_any(watches[0].phrase, tuple(watch.sign for watch in watches))
    for first in range(0, len(flat), _WINDOW):
        for match in pattern.finditer(flat, first, first + _WINDOW + 2 * ADJACENT):
            if match.start() < first + _WINDOW:
                yield from ((watch, *match.span()) for watch in watches)
