"""How progress leaves the library: every step takes one `Notify` callback and never prints."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A step of the pipeline begins."""

    name: str
    text: str


@dataclass(frozen=True)
class Note:
    """Something that the user should know, such as a choice made for them."""

    text: str


@dataclass(frozen=True)
class Detail:
    """Something that only --verbose shows."""

    text: str


@dataclass(frozen=True)
class Caution:
    """A warning: the build goes on, but the result may not be what the user expects."""

    text: str


@dataclass(frozen=True)
class Progress:
    """Where a long step stands."""

    done: int
    total: int
    unit: str = "files"
    running: tuple[str, ...] = ()
    seconds_left: float | None = None


Event = Step | Note | Detail | Caution | Progress
Notify = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The `Notify` of a caller who wants no progress."""
