"""Tells the time left from rough guesses, and from how they have held so far."""

from collections.abc import Sequence
from typing import NamedTuple

_OVERRUN = 0.25  # a unit that is overdue is given this share of its time again


class Timing(NamedTuple):
    guessed: float
    spent: float


def seconds_left(
    finished: Sequence[Timing], unfinished: Sequence[Timing], parallel: int
) -> float | None:
    """Quick units finish first, so those still running count too, as no better than guessed."""
    if not unfinished:
        return None
    running = [Timing(each.guessed, max(each)) for each in unfinished if each.spent >= 1]
    known = [*finished, *running]
    pace = sum(each.spent for each in known) / sum(each.guessed for each in known) if known else 1
    left = [max(2.0, spent * _OVERRUN, guessed * pace - spent) for guessed, spent in unfinished]
    return max(*left, sum(left) / parallel)
