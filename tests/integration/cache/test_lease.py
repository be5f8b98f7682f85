"""Real processes, which wait for each other, are killed, and run out of disk."""

import hashlib
import itertools
import os
import shutil
import signal
import subprocess
import threading

import pytest

from apex_build.cache import lease
from apex_build.cache.entries import wheel_path
from apex_build.core.errors import UnsupportedError
from support.records import CHECKS, make_record, make_spec, make_wheel, open_caches, stock


@pytest.fixture(scope="module")
def right_hash(tmp_path_factory):
    wheel = make_wheel(tmp_path_factory.mktemp("right"), make_record(), 3 << 20)
    return hashlib.sha256(wheel.read_bytes()).hexdigest()


def hear(rank):
    return rank.stdout.readline().strip()


def tell(rank):
    print(file=rank.stdin, flush=True)


def finish(rank):
    lines = rank.stdout.read().splitlines()
    assert rank.wait() == 0
    return lines


def crowd(start_rank, cache, size, *options):
    ranks = [start_rank(cache, "--together", "--slow", *options) for _ in range(size)]
    assert [hear(rank) for rank in ranks] == ["ready"] * size
    for rank in ranks:
        tell(rank)
    return ranks


@pytest.mark.parametrize(
    ("any_cache", "size"),
    # Each process on S3 spends seconds on loading the AWS SDK.
    [("cache", 32), ("s3_cache", 6), pytest.param("s3_cache", 32, marks=pytest.mark.exhaustive)],
    indirect=["any_cache"],
)
def test_of_many_processes_one_compiles_and_all_get_its_wheel(
    start_rank, any_cache, size, out, right_hash
):
    ranks = crowd(start_rank, any_cache, size)
    first_words = [hear(rank) for rank in ranks]
    assert first_words.count("compiling") == 1
    builder = ranks[first_words.index("compiling")]
    assert sum(f"(process {builder.pid}), who is building" in w for w in first_words) == size - 1
    tell(builder)
    assert [finish(rank) for rank in ranks] == [[right_hash]] * size
    assert len(list(out.iterdir())) == 1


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


def test_builds_for_other_gpus_do_not_wait(cache, events):
    one, other = open_caches(cache), open_caches(cache, notify=events)
    with one.lease(make_spec("8.0")), other.lease(make_spec("9.0")):
        assert len(list(cache.rglob("*.lease"))) == 2
    assert events == []


def test_a_failed_build_passes_the_turn_on(cache, events):
    waiting, turn = threading.Event(), threading.Event()

    def wait():
        with open_caches(cache, notify=lambda event: waiting.set()).lease(make_spec()):
            turn.set()

    with (
        pytest.raises(OSError, match="compiler"),
        open_caches(cache, notify=events).lease(make_spec()),
    ):
        threading.Thread(target=wait, daemon=True).start()
        assert waiting.wait(60) and not turn.is_set()
        raise OSError("the compiler failed")
    assert turn.wait(60)
    assert events == []


def test_after_kill_9_at_any_step_no_bad_wheel_is_served_and_the_next_run_recovers(
    start_rank, cache, out, tmp_path, right_hash, monkeypatch, events
):
    monkeypatch.setattr(lease, "EXPIRES_AFTER", 0.05)  # for a lease that was left empty
    hits = []
    for step in itertools.count():
        if start_rank(cache, f"--die-at={step}").wait() != -signal.SIGKILL:
            break
        for wheel in out.glob("*.whl"):
            assert hashlib.sha256(wheel.read_bytes()).hexdigest() == right_hash
        caches = open_caches(cache, notify=events)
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


@pytest.fixture
def full_disk(monkeypatch):
    """As on NFS, which takes the writes and reports the full disk when they are flushed."""

    def fsync(descriptor):
        raise OSError(28, "No space left on device")

    return lambda: monkeypatch.setattr(os, "fsync", fsync)


def test_a_full_cache_is_a_warning_and_the_build_goes_on(cache, tmp_path, full_disk, events):
    wheel, caches = make_wheel(tmp_path, make_record()), open_caches(cache, notify=events)
    full_disk()
    with caches.lease(make_spec()):
        assert caches.store(wheel, make_record(), CHECKS) is None
    assert ["No space left" in caution for caution in events.cautions] == [True, True]
    assert [path for path in cache.rglob("*") if path.is_file()] == []


def test_a_full_out_is_an_error_and_leaves_no_part_of_a_wheel(cache, out, tmp_path, full_disk):
    stock(cache, tmp_path, make_record())
    full_disk()
    with pytest.raises(UnsupportedError, match="No space left"):
        open_caches(cache).fetch(make_spec(), out)
    assert list(out.iterdir()) == []
