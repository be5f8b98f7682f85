"""How progress leaves the library: steps call `notify`, and never print."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from apex_build.core.secrets import mask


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
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller who wants no progress."""


# A new thread starts without one, so a pool whose tasks notify sets it in its initializer.
LISTENER: ContextVar[Listener] = ContextVar("listener", default=ignore)


def notify(event: Event) -> None:
    """Send an event to the listener, without secrets."""
    LISTENER.get()(event if isinstance(event, Progress) else replace(event, text=mask(event.text)))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the block's events to `listener`, and to no other."""
    token = LISTENER.set(listener)
    try:
        yield
    finally:
        LISTENER.reset(token)
