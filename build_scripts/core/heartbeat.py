"""How the holder of a lock or a lease shows that it is alive, and how a waiter times that."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# Seconds without a beat. Longer than the minute for which an NFS client may cache what it sees.
EXPIRES_AFTER = 90.0
BEATS_PER_EXPIRY = 9


@contextmanager
def beating(beat: Callable[[], object], release: Callable[[], object]) -> Iterator[None]:
    """Call `beat` regularly in a thread, and `release` after the last one. Both may fail."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(EXPIRES_AFTER / BEATS_PER_EXPIRY):
            with suppress(OSError):
                beat()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with suppress(OSError):
            release()


class Silence:
    """Times a holder's silence by the waiter's own clock, so that clocks need not agree."""

    _seen: object = None
    _since = 0.0

    def seconds(self, seen: object) -> float:
        """Return for how long the waiter has been seeing `seen`, and nothing else."""
        if seen != self._seen:
            self._seen, self._since = seen, time.monotonic()
        return time.monotonic() - self._since
