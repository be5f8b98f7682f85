"""A folder cache, or --out, on a full disk."""

import os

import pytest

from apex_build.core.errors import UnsupportedError
from support.events import listen
from support.records import CHECKS, make_record, make_spec, make_wheel, open_caches, stock


@pytest.fixture
def full_disk(monkeypatch):
    """As on NFS, which takes the writes and reports the full disk when they are flushed."""

    def fsync(descriptor):
        raise OSError(28, "No space left on device")

    return lambda: monkeypatch.setattr(os, "fsync", fsync)


def test_a_full_cache_is_a_warning_and_the_build_goes_on(cache, tmp_path, full_disk, events):
    listen(events)
    wheel, caches = make_wheel(tmp_path, make_record()), open_caches(cache)
    full_disk()
    with caches.lease(make_spec()):
        assert caches.store(wheel, make_record(), CHECKS) is None
    # The lease and the wheel, in that cache and in the user's own.
    assert ["No space left" in caution for caution in events.cautions] == [True] * 4
    assert [path for path in cache.rglob("*") if path.is_file()] == []


def test_a_full_out_is_an_error_and_leaves_no_part_of_a_wheel(cache, out, tmp_path, full_disk):
    stock(cache, tmp_path, make_record())
    full_disk()
    with pytest.raises(UnsupportedError, match="No space left"):
        open_caches(cache).fetch(make_spec(), out)
    assert list(out.iterdir()) == []
