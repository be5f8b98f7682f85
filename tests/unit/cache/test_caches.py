import json
import os
import stat
import sys
import time
from dataclasses import replace
from subprocess import check_output

import pytest

from apex_build.cache import Caches
from apex_build.cache.checked_json import dumps, loads
from apex_build.cache.entries import entry_path, wheel_path
from apex_build.cache.storages.folder import Folder
from apex_build.cache.storages.locations import with_own
from apex_build.core import home
from apex_build.core.errors import InputError
from support.events import listen
from support.records import (
    CHECKS,
    REVISION,
    TARGET,
    make_record,
    make_spec,
    make_wheel,
    open_caches,
    stock,
)


def test_a_stored_wheel_comes_back_with_its_record_and_checks(cache, out, tmp_path, events):
    wheel = make_wheel(tmp_path, make_record())
    listen(events)
    stored = open_caches(cache).store(wheel, make_record(), CHECKS)
    listen(events)
    entry, path = open_caches(cache).fetch(make_spec(), out)
    assert entry == stored == open_caches(cache).find(make_spec())
    assert (entry.record, entry.checks, entry.location) == (make_record(), CHECKS, str(cache))
    assert list(out.iterdir()) == [path] == [out / wheel.name]
    assert path.read_bytes() == wheel.read_bytes()
    assert events == []


def test_a_miss_creates_nothing_and_names_an_absent_folder_if_no_build_follows(cache, out, events):
    listen(events)
    caches = open_caches(cache)
    assert caches.find(make_spec()) is None
    assert caches.fetch(make_spec(), out) is None
    assert caches.load_ref("https://example.org/apex", "abcd") is None
    why = [f"No wheel of this package was found in {cache} or {home.default_cache()}."]
    assert (caches.explain_miss(make_spec()), events) == (why, [])
    assert caches.explain_miss(make_spec(), must_exist=True) == why
    assert events.cautions == [f"Cannot read the cache {cache}: the folder does not exist."]
    assert not cache.exists() and not out.exists()


def test_the_closest_fit_wins(cache, tmp_path):
    stored = {a: stock(cache, tmp_path, make_record(a)) for a in ("8.0", "8.6", "8.0 8.6 9.0")}
    assert open_caches(cache).find(make_spec("8.9")) == stored["8.6"]
    assert open_caches(cache).find(make_spec("9.0")) == stored["8.0 8.6 9.0"]


def test_a_rebuild_wins_even_from_a_machine_whose_clock_is_behind(cache, tmp_path, monkeypatch):
    stock(cache, tmp_path, make_record())
    monkeypatch.setattr(time, "time", lambda: 1e9)
    rebuilt = stock(cache, tmp_path, make_record(cxx="gcc 13.1.0"))
    assert open_caches(cache).find(make_spec()) == rebuilt


def test_caches_are_read_in_order(tmp_path):
    first = stock(tmp_path / "a", tmp_path, make_record("8.0 9.0"))
    stock(tmp_path / "b", tmp_path, make_record("9.0"))
    only_in_second = stock(tmp_path / "b", tmp_path, make_record("10.0"))
    caches = open_caches(tmp_path / "a", tmp_path / "b")
    assert caches.find(make_spec("9.0")) == first
    assert caches.find(make_spec("10.0")) == only_in_second


def test_the_first_cache_that_allows_it_gets_the_wheel(cache, tmp_path, events):
    (tmp_path / "file").touch()
    listen(events)
    caches = open_caches(tmp_path / "file", cache, tmp_path / "last")
    with caches.lease(make_spec()):
        assert list(cache.rglob("*.lease"))
        entry = caches.store(make_wheel(tmp_path, make_record()), make_record(), CHECKS)
    assert entry.location == str(cache)
    assert not (tmp_path / "last").exists()
    assert f"Cannot store the wheel in the cache {tmp_path / 'file'}" in events.cautions[-1]


def test_a_wheel_of_the_users_own_cache_serves_and_goes_to_one_named_cache(cache, out, tmp_path):
    own, later = stock(home.default_cache(), tmp_path, make_record()), tmp_path / "later"
    assert open_caches(cache, later).find(make_spec()) == own and not cache.exists()
    assert open_caches(cache, later).fetch(make_spec(), out)[0] == own
    shared = open_caches(cache, later).fetch(make_spec(), out)[0]
    assert shared == replace(own, location=str(cache), built_at=shared.built_at)
    assert not later.exists()


def test_only_a_writable_cache_before_the_users_own_lacks_its_wheel(cache, tmp_path):
    own = stock(home.default_cache(), tmp_path, make_record())
    closed = Folder(tmp_path / "closed")
    closed.read_only = True
    assert Caches(with_own([closed, Folder(cache)])).lacking(own) == str(cache)
    assert Caches(with_own([closed])).lacking(own) is None
    assert open_caches(home.default_cache(), cache).lacking(own) is None
    shared = stock(tmp_path / "second", tmp_path, make_record())
    assert open_caches(cache, tmp_path / "second").lacking(shared) is None


def test_a_cache_that_is_named_after_the_users_own_is_left_alone(cache, out, tmp_path):
    stock(home.default_cache(), tmp_path, make_record())
    assert open_caches(home.default_cache(), cache).fetch(make_spec(), out)
    assert not cache.exists()


def test_another_releases_wheel_is_not_shared_as_it_may_hold_secrets(cache, out, tmp_path):
    stock(home.default_cache(), tmp_path, make_record(builder="earlier"))
    assert open_caches(cache).fetch(make_spec(), out, any_release=True)
    assert not cache.exists()


def test_a_named_cache_that_fails_costs_a_warning_and_not_the_wheel(out, tmp_path, events):
    (tmp_path / "file").touch()
    listen(events)
    wheel = make_wheel(tmp_path, make_record())
    stored = open_caches(tmp_path / "file").store(wheel, make_record(), CHECKS)
    assert stored.location == str(home.default_cache()) and stored.location in events.notes[0]
    assert open_caches(tmp_path / "file").fetch(make_spec(), out)[0] == stored
    assert "Cannot store the wheel" in events.cautions[-1]


def test_locations_come_from_the_flag_then_the_variable_then_the_default(tmp_path, monkeypatch):
    def stored_in(*locations):
        wheel = make_wheel(tmp_path, make_record())
        return open_caches(*locations).store(wheel, make_record(), CHECKS).location

    assert stored_in() == str(tmp_path / "home" / "wheels")
    monkeypatch.setenv("APEX_BUILD_CACHE", f" {tmp_path / 'a'} ,{tmp_path / 'b'},")
    assert stored_in() == str(tmp_path / "a")
    assert stored_in(tmp_path / "c") == str(tmp_path / "c")
    assert stored_in((tmp_path / "d é").as_uri()) == str(tmp_path / "d é")


@pytest.mark.parametrize(
    "location",
    ["", "ftp://u:secret@localhost/x", "s3://", "s3://key:secret@b", "https://u:secret/@localhost"],
)
def test_a_location_that_can_be_no_cache_is_refused(location):
    with pytest.raises(InputError) as caught:
        open_caches(location)
    assert "secret" not in str(caught.value)


def test_a_miss_names_the_nearest_entry_and_its_differences(cache, tmp_path):
    nearest = stock(cache, tmp_path, make_record("8.0"))
    stock(cache, tmp_path, make_record("7.5", extensions=("cuda_ext",)))
    assert open_caches(cache).explain_miss(make_spec("9.0")) == [
        f"The nearest cached wheel is {nearest.filename} in {cache}.",
        "It has code for 8.0, and 9.0 is wanted.",
    ]


def test_a_miss_finds_the_nearest_of_many_buckets(cache, tmp_path):
    for number in range(40):
        stock(
            cache, tmp_path, make_record(revision=replace(REVISION, digest=f"{number}"), rules="")
        )
    stock(cache, tmp_path, make_record(target=replace(TARGET, torch="2.13.0")))
    assert open_caches(cache).explain_miss(make_spec())[1:] == [
        "It is for torch 2.13.0, not 2.14.1+cu130."
    ]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "flipped": flip_a_bit,
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "grown": lambda path: os.truncate(path, 9 << 20),
}


@pytest.mark.parametrize("which", [wheel_path, entry_path])
@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_a_miss_and_the_next_build_mends_it(cache, out, tmp_path, events, which, damage):
    entry = stock(cache, tmp_path, make_record())
    DAMAGES[damage](cache / which(entry))
    listen(events)
    caches = open_caches(cache)
    assert caches.fetch(make_spec(), out) is None
    assert caches.fetch(make_spec(), out) is None
    assert list(out.glob("*")) == []
    assert len(events.cautions) == 1
    caches.store(tmp_path / entry.filename, make_record(), CHECKS)
    _, path = caches.fetch(make_spec(), out)
    assert path.read_bytes() == (tmp_path / entry.filename).read_bytes()


def test_a_flipped_bit_cannot_make_a_wheel_pass_for_another(cache, tmp_path):
    path = cache / entry_path(stock(cache, tmp_path, make_record("8.0")))
    path.write_text(path.read_text().replace('"8.0"', '"9.0"'))
    assert open_caches(cache).find(make_spec("9.0")) is None


def test_after_a_damaged_wheel_the_next_best_is_tried(cache, out, tmp_path, events):
    (cache / wheel_path(stock(cache, tmp_path, make_record("9.0")))).unlink()
    wider = stock(cache, tmp_path, make_record("8.0 9.0"))
    listen(events)
    assert open_caches(cache).fetch(make_spec(), out)[0] == wider
    assert "the wheel is missing" in events.cautions[0]


def test_a_second_hit_leaves_a_sound_wheel_in_place_and_mends_a_bad_one(cache, out, tmp_path):
    entry = stock(cache, tmp_path, make_record())
    _, path = open_caches(cache).fetch(make_spec(), out)
    inode = path.stat().st_ino
    open_caches(cache).fetch(make_spec(), out)
    assert path.stat().st_ino == inode
    flip_a_bit(path)
    open_caches(cache).fetch(make_spec(), out)
    assert path.read_bytes() == (tmp_path / entry.filename).read_bytes()
    flip_a_bit(cache / wheel_path(entry))
    assert open_caches(cache).fetch(make_spec(), out) is None


def test_an_unwritable_out_is_not_blamed_on_the_cache(cache, out, tmp_path):
    stock(cache, tmp_path, make_record())
    out.touch()
    with pytest.raises(InputError, match="--out"):
        open_caches(cache).fetch(make_spec(), out)


@pytest.mark.parametrize(
    "change",
    [
        {"filename": "../apex-0.1-py3-none-any.whl"},
        {"filename": "..\\apex-0.1-py3-none-any.whl"},
        {"filename": "other-0.1-py3-none-any.whl"},
        {"size": "large"},
        {"built_at": None},
        {"record": {"schema": 1}},
        {"record": make_record().to_json() | {"needs": {"glibc": "new"}}},
    ],
)
def test_an_entry_with_impossible_values_is_not_used(cache, out, tmp_path, events, change):
    path = cache / entry_path(stock(cache, tmp_path, make_record()))
    path.write_bytes(dumps(loads(path.read_bytes()) | change))
    listen(events)
    assert open_caches(cache).fetch(make_spec(), out) is None
    assert "is damaged" in events.cautions[0]


def test_keys_that_a_later_version_added_are_skipped(cache, tmp_path):
    entry = stock(cache, tmp_path, make_record())
    path = cache / entry_path(entry)
    path.write_bytes(dumps(loads(path.read_bytes()) | {"signature": "x"}))
    assert open_caches(cache).find(make_spec()) == entry


def test_a_newer_format_is_neither_used_nor_overwritten(cache, tmp_path, events):
    entry = stock(cache, tmp_path, make_record())
    (cache / entry_path(entry)).write_text('{"schema": 2}')
    listen(events)
    caches = open_caches(cache)
    assert caches.find(make_spec()) is None and events == []
    assert caches.store(tmp_path / entry.filename, make_record(), CHECKS).location != str(cache)
    assert json.loads((cache / entry_path(entry)).read_text()) == {"schema": 2}


@pytest.mark.parametrize(
    ("root", "folders", "files"),
    [(None, 0o750, 0o640), (0o2775, 0o2775, 0o664), (0o3770, 0o3770, 0o640), (0o700, 0o700, 0o600)],
)
def test_entries_take_the_permissions_of_the_cache_not_the_umask(
    cache, tmp_path, root, folders, files
):
    if root:
        cache.mkdir()
        cache.chmod(root)
    previous = os.umask(0o077)
    try:
        stock(cache, tmp_path, make_record())
    finally:
        os.umask(previous)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in cache.rglob("*")}
    assert modes == {(True, folders), (False, files)}


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_folder_that_everyone_can_write_to_is_used_with_a_warning(
    cache, out, tmp_path, events, depth
):
    folder = (cache / wheel_path(stock(cache, tmp_path, make_record()))).parents[depth]
    folder.chmod(0o1777)
    listen(events)
    assert open_caches(cache).fetch(make_spec(), out)
    assert f"everyone can write to {folder} " in events.cautions[0]


def test_a_local_hit_imports_nothing_heavy(cache, out, tmp_path):
    stock(cache, tmp_path, make_record())
    script = (
        "import sys, pathlib; from support.records import *;"
        "assert open_caches(sys.argv[1]).fetch(make_spec(), pathlib.Path(sys.argv[2]));"
        "print(*sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    imported = check_output([sys.executable, "-c", script, cache, out], env=environment, text=True)
    assert not {"fsspec", "s3fs", "ssl", "rich", "libcst"} & set(imported.split())
