"""S3 caches, against a real server on loopback."""

import pytest

from apex_build.cache.entries import wheel_path
from apex_build.cache.storages import locations
from apex_build.cache.storages import s3 as s3_storage
from apex_build.cache.storages.locations import open_storages
from apex_build.core import home, stalls
from apex_build.core.errors import UnsupportedError
from support import s3
from support.events import listen
from support.records import (
    CHECKS,
    REVISION,
    make_record,
    make_spec,
    make_wheel,
    open_caches,
    stock,
)
from support.web import dripping, serving

URL = "https://example.org/apex"


def test_s3_serves_wheels_explanations_and_refs(s3_cache, out, tmp_path, events):
    stored = stock(s3_cache, tmp_path, make_record("8.0 9.0"))
    open_caches(s3_cache).save_ref(URL, "master", REVISION)
    listen(events)
    caches = open_caches(s3_cache)
    entry, path = caches.fetch(make_spec("8.6"), out)
    assert entry == stored and path.read_bytes() == (tmp_path / path.name).read_bytes()
    assert "rules" in caches.explain_miss(make_spec(rules="other"))[1]
    assert caches.load_ref(URL, "6424da3b").digest == REVISION.digest
    assert caches.load_ref(URL, "25.04") is None
    assert events == []


def test_s3_reads_a_wheel_in_chunks(s3_cache, out, tmp_path, monkeypatch):
    entry = stock(s3_cache, tmp_path, make_record())
    monkeypatch.setattr(s3_storage, "CHUNK_SIZE", entry.size // 3)
    assert open_caches(s3_cache).fetch(make_spec(), out)[0] == entry


@pytest.mark.parametrize("content", [b"", b"PK"])
def test_a_damaged_wheel_on_s3_is_a_miss(s3_cache, out, tmp_path, events, content):
    entry = stock(s3_cache, tmp_path, make_record())
    open_storages([s3_cache])[0].write(wheel_path(entry), content)
    listen(events)
    assert open_caches(s3_cache).fetch(make_spec(), out) is None
    assert f"has {len(content)} of its {entry.size} bytes" in events.cautions[0]


def test_on_s3_a_hit_makes_three_requests_and_a_miss_one(
    s3_cache, s3_endpoint, out, tmp_path, monkeypatch
):
    for rules in "bcde":
        stock(s3_cache, tmp_path, make_record(rules=rules * 64))
    with s3.counting(s3_endpoint) as (relay, requests):
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", relay)
        assert open_caches(s3_cache).fetch(make_spec(), out)
        assert len(requests) == 3
        assert not open_caches(s3_cache).fetch(make_spec(rules="other"), out)
        assert len(requests) == 4


def test_who_may_only_read_s3_gets_hits_and_stores_in_the_next_cache(
    s3_cache, cache, out, tmp_path, monkeypatch, events
):
    stock(s3_cache, tmp_path, make_record("8.0"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.READER)
    listen(events)
    caches = open_caches(s3_cache, cache)
    assert caches.fetch(make_spec("8.0"), out) and events == []
    with caches.lease(make_spec()):
        entry = caches.store(make_wheel(tmp_path, make_record()), make_record(), CHECKS)
    assert entry.location == str(cache)
    assert f"Cannot store the wheel in the cache {s3_cache}: Access Denied" in events.cautions[-1]


def test_a_wheel_of_ones_own_reaches_s3_and_a_reader_is_not_warned(
    s3_cache, out, tmp_path, monkeypatch, events
):
    own = stock(home.default_cache(), tmp_path, make_record())
    listen(events)
    with monkeypatch.context() as patched:
        patched.setenv("AWS_ACCESS_KEY_ID", s3.READER)
        assert (open_caches(s3_cache).fetch(make_spec(), out)[0], events) == (own, [])
    assert open_caches(s3_cache).fetch(make_spec(), out)[0] == own
    assert open_caches(s3_cache).fetch(make_spec(), out)[0].location == s3_cache


def test_a_mistyped_bucket_is_a_warning(s3_cache, events):
    listen(events)
    assert open_caches("s3://no-such-bucket/x").find(make_spec()) is None
    assert "bucket does not exist" in events.cautions[0]


def test_without_s3fs_the_fix_is_named_unless_offline(monkeypatch):
    monkeypatch.setattr(locations, "find_spec", lambda name: None)
    with pytest.raises(UnsupportedError, match="s3 extra"):
        open_caches("s3://wheels")
    assert open_caches("s3://wheels", offline=True).find(make_spec()) is None


@pytest.mark.parametrize("location", ["s3://wheels", "https://me:secret@{}/wheels?token=secret"])
def test_an_unreachable_cache_is_one_warning_and_the_next_is_used(
    location, dead_address, cache, out, tmp_path, monkeypatch, events
):
    for name, value in s3.client_environment(f"http://{dead_address}").items():
        monkeypatch.setenv(name, value)
    listen(events)
    caches = open_caches(location.format(dead_address), cache)
    assert caches.fetch(make_spec(), out) is None
    assert caches.load_ref(URL, "master") is None
    with caches.lease(make_spec()):
        assert len(events) == 1
        assert caches.store(make_wheel(tmp_path, make_record()), make_record(), CHECKS)
    assert caches.fetch(make_spec(), out)
    assert "secret" not in str(events)


def test_a_stalled_endpoint_times_out(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels/file").write_bytes(bytes(1000))
    with serving(tmp_path, dripping("/wheels", "headers", 1)) as server:
        for name, value in s3.client_environment(server).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(stalls, "NOTICE_SECONDS", 0.1)
        monkeypatch.setattr(stalls, "STALL_SECONDS", 1)
        [storage] = open_storages(["s3://wheels"])
        for read in (storage.read, storage.names):
            with pytest.raises(OSError, match="timed out"):
                read("file")
