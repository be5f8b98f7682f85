"""Estimates the time left, from guessed step times corrected by those measured so far."""

from collections.abc import Sequence
from typing import NamedTuple

_OVERRUN = 0.25  # an overdue step is expected to need this share of its time again


class Timing(NamedTuple):
    guessed: float
    spent: float
    phase: str = ""


def seconds_left(
    finished: Sequence[Timing], unfinished: Sequence[Timing], parallel: int
) -> float | None:
    """Scale each guess by its phase's pace so far. Heavy kernels slow cicc, and not g++.

    Quick steps finish first, so those still running count too, as no better than guessed.
    """
    if not unfinished:
        return None
    running = [t._replace(spent=max(t.guessed, t.spent)) for t in unfinished if t.spent >= 1]
    known = [*finished, *running]
    pace = {phase: _pace(known, phase) for phase in {each.phase for each in unfinished}}
    left = [max(2.0, t.spent * _OVERRUN, t.guessed * pace[t.phase] - t.spent) for t in unfinished]
    return max(*left, sum(left) / parallel)


def _pace(known: Sequence[Timing], phase: str) -> float:
    same = [each for each in known if each.phase == phase]
    return sum(each.spent for each in same) / sum(each.guessed for each in same) if same else 1
