from apex_build.core.events import LISTENER


def listen(listener):
    """Send this thread's events to `listener`, until the test ends."""
    LISTENER.set(listener)
