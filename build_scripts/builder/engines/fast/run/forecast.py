"""Estimates the time left, from earlier builds' step times or guesses, corrected as steps end."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from apex_build.builder.costs import Cost

_OVERRUN = 0.25  # an overdue step is expected to need this share of its time again


class Timing(NamedTuple):
    guessed: float
    spent: float
    phase: str = ""
    step: str = ""  # its name


class Forecast:
    def __init__(self, earlier: Mapping[str, Cost]) -> None:
        self._earlier = {step: cost.seconds for step, cost in earlier.items() if cost.seconds}
        self._finished: list[Timing] = []

    def compiled(self, timing: Timing) -> None:
        """Learn how far off its guess was, and its earlier time if it has one."""
        self._finished.extend({timing, self._by_earlier(timing)})

    def restored(self, timing: Timing) -> None:
        """Learn from what the step took when it was compiled, as a resumed build must."""
        if seconds := self._earlier.get(timing.step):
            self._finished.append(timing._replace(spent=seconds))

    def seconds_left(self, unfinished: Iterable[Timing], parallel: int) -> float | None:
        """Scale each guess by its phase's pace so far. Heavy kernels slow cicc, and not g++.

        Quick steps finish first, so those still running count too, as no better than guessed.
        """
        if not (steps := [*map(self._by_earlier, unfinished)]):
            return None
        running = [t._replace(spent=max(t.guessed, t.spent)) for t in steps if t.spent >= 1]
        known = [*self._finished, *running]
        pace = {phase: _pace(known, phase) for phase in {each.phase for each in steps}}
        left = [max(2.0, t.spent * _OVERRUN, t.guessed * pace[t.phase] - t.spent) for t in steps]
        return max(*left, sum(left) / parallel)

    def _by_earlier(self, timing: Timing) -> Timing:
        """Replace the guess by an earlier time. All such steps share one pace: this machine's."""
        seconds = self._earlier.get(timing.step)
        return timing._replace(guessed=seconds, phase="measured") if seconds else timing


def _pace(known: Sequence[Timing], phase: str) -> float:
    same = [each for each in known if each.phase == phase]
    return sum(each.spent for each in same) / sum(each.guessed for each in same) if same else 1
