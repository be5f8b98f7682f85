import time
from dataclasses import replace

from support.events import listen
from support.records import REVISION, open_caches

URL = "https://example.org/apex"
NEWER = replace(REVISION, digest="c" * 64, commit="6424ffff" * 5)


def test_a_ref_means_what_it_meant_last(cache):
    for revision in (REVISION, NEWER, REVISION):
        open_caches(cache).save_ref(URL, "master", revision)
        assert open_caches(cache).load_ref(URL, "master") == revision


def test_refs_and_urls_are_told_apart_but_not_spellings_of_one_url(cache):
    caches = open_caches(cache)
    caches.save_ref(URL, "../release/1", REVISION)
    assert caches.load_ref(f"{URL}.git/", "../release/1") == REVISION
    assert caches.load_ref(URL, "release/1") is None
    assert caches.load_ref(f"{URL}-fork", "../release/1") is None


def test_a_commit_may_be_abbreviated_unless_that_is_ambiguous(cache):
    caches = open_caches(cache)
    caches.save_ref(URL, "master", REVISION)
    caches.save_ref(URL, "master", NEWER)
    for spelling in ("6424da3b", "6424DA", REVISION.commit):
        assert caches.load_ref(URL, spelling) == replace(REVISION, ref=spelling)
    assert caches.load_ref(URL, "6424") is None


def test_the_newest_of_several_caches_wins_whatever_the_clock_says(tmp_path, monkeypatch):
    open_caches(tmp_path / "a").save_ref(URL, "master", REVISION)
    monkeypatch.setattr(time, "time", lambda: 1e9)
    open_caches(tmp_path / "b", tmp_path / "a").save_ref(URL, "master", NEWER)
    assert open_caches(tmp_path / "a", tmp_path / "b").load_ref(URL, "master") == NEWER


def test_what_is_known_is_not_written_again(cache):
    def inodes():
        open_caches(cache).save_ref(URL, "master", REVISION)
        return {path: path.stat().st_ino for path in cache.rglob("*.json")}

    assert inodes() == inodes() != {}


def test_a_damaged_note_is_forgotten_and_written_anew(cache):
    open_caches(cache).save_ref(URL, "master", REVISION)
    for path in cache.rglob("ref-*.json"):
        path.write_text(path.read_text()[:50])
    assert open_caches(cache).load_ref(URL, "master") is None
    open_caches(cache).save_ref(URL, "master", REVISION)
    assert open_caches(cache).load_ref(URL, "master") == REVISION


def test_a_known_commit_leaves_later_caches_alone(cache, dead_address, events):
    open_caches(cache).save_ref(URL, "master", REVISION)
    listen(events)
    caches = open_caches(cache, f"http://{dead_address}")
    assert caches.load_ref(URL, "6424da3b") and events == []
    assert caches.load_ref(URL, "master") and "Cannot read" in events.cautions[0]


def test_a_branch_is_no_commit_however_it_is_spelt(cache):
    caches, short = open_caches(cache), REVISION.commit[:8]
    caches.save_ref(URL, "20250401", REVISION)
    assert caches.load_commit(URL, "20250401") is None
    assert caches.load_commit(URL, short).commit == REVISION.commit
    caches.save_ref(URL, f"refs/heads/{short}", REVISION)
    assert caches.load_commit(URL, short) is None
    assert caches.load_ref(URL, short) == REVISION
    assert caches.load_commit(URL, REVISION.commit).commit == REVISION.commit
