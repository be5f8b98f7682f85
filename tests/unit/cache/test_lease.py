"""The build lease, within one process."""

import threading

import pytest

from support.events import listen
from support.records import make_spec, open_caches


def test_builds_for_other_gpus_do_not_wait(cache, events):
    listen(events)
    one, other = open_caches(cache), open_caches(cache)
    with one.lease(make_spec("8.0")), other.lease(make_spec("9.0")):
        assert len(list(cache.rglob("*.lease"))) == 2
    assert events == []


def test_a_failed_build_passes_the_turn_on(cache, events):
    waiting, turn = threading.Event(), threading.Event()

    def wait():
        listen(lambda event: waiting.set())
        with open_caches(cache).lease(make_spec()):
            turn.set()

    listen(events)
    with (
        pytest.raises(OSError, match="compiler"),
        open_caches(cache).lease(make_spec()),
    ):
        threading.Thread(target=wait, daemon=True).start()
        assert waiting.wait(60) and not turn.is_set()
        raise OSError("the compiler failed")
    assert turn.wait(60)
    assert events == []
