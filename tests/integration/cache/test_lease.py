"""Real processes, which wait for each other, are killed, and run out of disk."""

import hashlib
import itertools
import os
import shutil
import signal
import subprocess

import pytest

from apex_build.cache.entries import wheel_path
from apex_build.core import heartbeat
from support.events import listen
from support.ranks import assert_one_compiles_for_all, finish, hear, tell
from support.records import CHECKS, make_record, make_spec, make_wheel, open_caches, stock


@pytest.mark.parametrize(
    ("any_cache", "size"),
    # Each process on S3 spends seconds on loading the AWS SDK.
    [("cache", 32), ("s3_cache", 6)],
    indirect=["any_cache"],
)
def test_of_many_processes_one_compiles_and_all_get_its_wheel(
    start_rank, any_cache, size, out, right_hash
):
    assert_one_compiles_for_all(start_rank, any_cache, size, out, right_hash)


def test_one_waiter_takes_over_from_a_builder_that_is_killed(start_rank, any_cache, right_hash):
    builder = start_rank(any_cache, "--slow", "--expires-after=3600")
    assert hear(builder) == "compiling"
    waiters = [start_rank(any_cache) for _ in range(3)]
    assert all(hear(waiter).startswith("Waiting for ") for waiter in waiters)
    builder.kill()  # and it stays a zombie, as under a launcher that is busy
    stories = [finish(waiter) for waiter in waiters]
    assert sum("compiling" in story for story in stories) == 1
    assert [story[-1] for story in stories] == [right_hash] * 3


def test_a_builder_elsewhere_keeps_its_lease_until_its_heart_stops(start_rank, cache, right_hash):
    builder = start_rank(cache, "--slow", "--elsewhere", "--expires-after=1.5")
    assert hear(builder) == "compiling"
    waiter = start_rank(cache)
    assert hear(waiter).startswith("Waiting for ")
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(3)
    builder.send_signal(signal.SIGSTOP)
    assert finish(waiter)[1:] == ["compiling", right_hash]
    # It was only stalled, and stores the same wheel again: that does no harm.
    builder.send_signal(signal.SIGCONT)
    tell(builder)
    assert finish(builder) == [right_hash]
    assert list(cache.rglob("*.lease")) == []


def test_a_lease_that_looks_ancient_to_our_clock_still_holds(start_rank, cache, right_hash):
    builder = start_rank(cache, "--slow", "--elsewhere")
    assert hear(builder) == "compiling"
    os.utime(next(cache.rglob("*.lease")), (1, 1))
    waiter = start_rank(cache)
    assert hear(waiter).startswith("Waiting for ")
    tell(builder)
    assert finish(waiter) == [right_hash]


def test_a_damaged_entry_does_not_end_the_wait(start_rank, cache, tmp_path, right_hash):
    os.truncate(cache / wheel_path(stock(cache, tmp_path, make_record(), 3 << 20)), 100)
    builder = start_rank(cache, "--slow")
    assert "is not used" in hear(builder) and hear(builder) == "compiling"
    waiter = start_rank(cache)
    assert "is not used" in hear(waiter) and hear(waiter).startswith("Waiting for ")
    with pytest.raises(subprocess.TimeoutExpired):
        waiter.wait(0.5)
    tell(builder)
    assert finish(waiter) == [right_hash]


@pytest.mark.exhaustive
def test_after_kill_9_at_any_step_no_bad_wheel_is_served_and_the_next_run_recovers(
    start_rank, cache, out, tmp_path, right_hash, monkeypatch, events
):
    monkeypatch.setattr(heartbeat, "EXPIRES_AFTER", 0.05)  # for a lease that was left empty
    hits = []
    for step in itertools.count():
        if start_rank(cache, f"--die-at={step}").wait() != -signal.SIGKILL:
            break
        for wheel in out.glob("*.whl"):
            assert hashlib.sha256(wheel.read_bytes()).hexdigest() == right_hash
        listen(events)
        caches = open_caches(cache)
        hits.append(bool(caches.fetch(make_spec(), out)))
        with caches.lease(make_spec()):
            if not hits[-1]:
                caches.store(make_wheel(tmp_path, make_record(), 3 << 20), make_record(), CHECKS)
        _, wheel = caches.fetch(make_spec(), out)
        assert hashlib.sha256(wheel.read_bytes()).hexdigest() == right_hash
        for folder in (cache, out, *tmp_path.glob("build-*")):
            shutil.rmtree(folder)
    assert hits == sorted(hits) and hits.count(False) > 10 and hits.count(True) > 10
    assert events.cautions == []


def test_a_write_that_fails_halfway_leaves_nothing(start_rank, cache, right_hash):
    story = finish(start_rank(cache, f"--room={1 << 20}"))
    assert story[1].startswith("Cannot store the wheel") and story[-1] == "not cached"
    assert [path for path in cache.rglob("*") if path.is_file()] == []
    assert finish(start_rank(cache)) == ["compiling", right_hash]
