"""`apex-build cache`, through the command line's own entry point."""

import os
import re

import pytest

from apex_build.cache.entries import entry_path, wheel_path
from apex_build.core import home
from support.cache_items import age, cached_archs, files, keep
from support.records import (
    REVISION,
    make_record,
    make_spec,
    open_caches,
    stock,
)
from support.web import serving


def stock_aged(cache, scratch, arch, days):
    entry = stock(cache, scratch, make_record(arch), size=100_000)
    age(days, cache / entry_path(entry), cache / wheel_path(entry))
    return entry


def test_an_empty_cache_is_no_error_and_is_not_created(command):
    assert command("path") == f"{home.default_cache()}\n"
    assert command("list") == "No wheel is cached.\n"
    assert command("verify") == "0 intact, 0 damaged.\n"
    assert command("prune", "--all") == "Freed 0 B, leaving 0 B.\n"
    assert not home.root().exists()


def test_path_shows_no_credentials(command, cache, dead_address):
    shown = command("path", "--cache", cache, "--cache", f"https://me:pw@{dead_address}/c?t=pw")
    assert shown == f"{cache}\nhttps://{dead_address}/c\n"


def test_the_variable_adds_to_the_users_own_cache(command, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_CACHE", str(cache))
    for place in (cache, home.default_cache()):
        stock(place, tmp_path, make_record())
    assert command("path") == f"{cache}\n{home.default_cache()}\n"
    assert len(command("list", "--json")["entries"]) == 2
    assert len(command("prune", "--all", "--cache", cache, "--json")["removed"]) == 1
    assert len(command("prune", "--all", "--json")["removed"]) == 1


def test_list_shows_known_names_largest_first_with_totals(command, tmp_path):
    large = stock(home.default_cache(), tmp_path, make_record("8.0 9.0"), size=2 << 20)
    small = stock(home.default_cache(), tmp_path, make_record("7.5"), size=1 << 20)
    keep("toolchains", "nvcc-13.0")
    home.set_label(keep("mirrors", "0123456789abcdef"), "example.org/team/apex" + " " * 500)
    for name in "abc":
        keep("objects", name)
    rows = [re.sub(r" +\d{4}-\d\d-\d\d", "", row).split() for row in command("list").splitlines()]
    built = "apex master 6424da3b, torch 2.14.1+cu130, Python 3.11 x86_64, arch"
    assert [" ".join(row) for row in rows if row] == [
        f"2 wheels in {home.default_cache()}: 3.0 MiB",
        "SIZE BUILT WHEEL",
        f"2.0 MiB {built} 8.0;9.0, ext cpp_ext cuda_ext",
        f"1.0 MiB {built} 7.5, ext cpp_ext cuda_ext",
        f"Also kept in {home.root()}: 5.5 KiB",
        "SIZE LAST USED KIND NAME",
        "3.0 KiB objects 3 in all",
        "1.5 KiB mirrors example.org/team/apex",
        "1.0 KiB toolchains nvcc-13.0",
        "Total: 3.0 MiB",
    ]
    listed = command("list", "--json")
    assert [e["sha256"] for e in listed["entries"]] == [large.sha256, small.sha256]
    assert listed["entries"][0]["record"]["archs"] == ["8.0", "9.0"]
    assert len(listed["kept"]) == 5


def test_list_counts_the_objects_of_a_named_cache(command, cache):
    open_caches(cache).objects().keep("a" * 64, {}, bytes(1 << 20))
    assert f"objects in {cache}: 1.0 MiB\n\nTotal: 1.0 MiB" in command("list", "--cache", cache)


def test_size_gives_up_cheap_things_before_older_wheels(command, tmp_path):
    stock_aged(home.default_cache(), tmp_path, "9.0", days=50)
    for days, area in enumerate(["logs", "toolchains", "sources", "objects"]):
        keep(area, "name", days)
    size, order = command("prune", "--json")["left"], []
    while size:
        done = command("prune", "--max-size", f"{size - 1}B", "--json")
        size, order = done["left"], [*order, *(item["kind"] for item in done["removed"])]
    assert order == ["logs", "sources", "toolchains", "objects", "wheels"]


@pytest.mark.parametrize(
    ("words", "gone"),
    [
        ("--kind sources", {"old", "new"}),
        ("--kind sources --kind toolchains --older-than 30d", {"old", "nvcc"}),
        ("--kind sources --max-size 1.5K", {"old"}),
        ("--kind sources --damaged", set()),
    ],
)
def test_a_kind_limits_what_goes_and_what_is_counted(command, tmp_path, words, gone):
    stock_aged(home.default_cache(), tmp_path, "9.0", days=50)
    made = keep("sources", "old", 40), keep("sources", "new"), keep("toolchains", "nvcc", 50)
    command("prune", *words.split())
    assert {path.name for path in made if not path.exists()} == gone
    assert cached_archs(home.default_cache()) == ["9.0"]


def test_verify_finds_damage_and_prune_removes_only_that(command, cache, tmp_path):
    os.truncate(cache / wheel_path(stock(cache, tmp_path, make_record("7.5"))), 10)
    os.truncate(cache / entry_path(stock(cache, tmp_path, make_record("8.0"))), 10)
    stock(cache, tmp_path, make_record("9.0"))
    report = command("verify", "--cache", cache, "--json", status=1)
    assert (report["intact"], len(report["damaged"])) == (1, 2)
    command("prune", "--damaged", "--cache", cache)
    assert command("verify", "--cache", cache) == "1 intact, 0 damaged.\n"
    assert len(list(cache.rglob("*.whl"))) == 1


def test_a_cache_that_cannot_be_reached_is_not_called_intact(command, dead_address):
    assert "Cannot read" in command("verify", "--cache", f"http://{dead_address}", status=1)
    assert "Cannot read" in command("list", "--cache", f"http://{dead_address}")


@pytest.mark.parametrize(("action", "status"), [("list", 0), ("verify", 1), ("prune", 1)])
def test_a_mistyped_folder_is_not_called_empty(command, cache, action, status):
    assert "the folder does not exist" in command(action, "--cache", cache, status=status)
    assert not cache.exists()


def test_age_counts_from_the_last_hit(command, out, tmp_path):
    cache = home.default_cache()
    for arch, days in {"7.5": 40, "8.0": 40, "9.0": 20}.items():
        stock_aged(cache, tmp_path, arch, days)
    old, new = keep("logs", "old.log", days=31), keep("mirrors", "new", days=29)
    open_caches().fetch(make_spec("8.0"), out)
    command("prune", "--older-than", "30d")
    assert cached_archs(cache) == ["8.0", "9.0"]
    assert (old.exists(), new.exists()) == (False, True)


def test_size_takes_the_least_recently_used_and_a_dry_run_nothing(command, cache, tmp_path):
    for arch, days in {"7.5": 2, "8.0": 3, "9.0": 1}.items():
        stock_aged(cache, tmp_path, arch, days)
    before = files(cache)
    planned = command("prune", "--cache", cache, "--max-size", "0.25M", "--dry-run", "--json")
    assert files(cache) == before
    done = command("prune", "--cache", cache, "--max-size", "256kib", "--json")
    assert done["removed"] == planned["removed"] and 200_000 < done["left"] <= 256 * 1024
    assert cached_archs(cache) == ["7.5", "9.0"]


def test_all_clears_everything_but_what_is_not_understood(command, tmp_path):
    cache = home.default_cache()
    stock(cache, tmp_path, make_record(rules="other"))
    newer = stock(cache, tmp_path, make_record())
    (cache / entry_path(newer)).write_text('{"schema": 2}')
    open_caches().save_ref("https://example.org/apex", "master", REVISION)
    keep("toolchains", "nvcc")
    foreign = {cache / "v2" / "x.whl", cache / "v1" / "notes.partial", cache / "README"}
    for path in foreign:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    command("prune", "--all")
    left = {path for path in files(home.root()) if path.name != "listing.json"}
    assert left == {*foreign, cache / entry_path(newer), cache / wheel_path(newer)}


def test_leftovers_go_once_they_are_old(command, cache, tmp_path):
    entry = stock_aged(cache, tmp_path, "9.0", days=9)
    bucket = (cache / wheel_path(entry)).parent
    names = (f".{'1' * 32}.partial", f"{'a' * 16}.1.lease", entry.filename.replace("sm90", "sm80"))
    old = [bucket / name for name in names]
    for path in [*old, bucket / f".{'2' * 32}.partial"]:
        path.touch()
    age(1, *old)
    removed = command("prune", "--cache", cache, "--json")["removed"]
    assert {item["path"] for item in removed} == set(map(str, old))


def test_prune_keeps_the_listings_true_and_cannot_prune_a_web_cache(command, cache, tmp_path):
    stock_aged(cache, tmp_path, "8.0", days=9)
    entry = stock_aged(cache, tmp_path, "9.0", days=1)
    (cache / "v1" / "listing.json").unlink()
    command("prune", "--cache", cache, "--older-than", "1w")
    with serving(cache) as server:
        listed = command("list", "--cache", server, "--json")["entries"]
        assert [item["filename"] for item in listed] == [entry.filename]
        assert "read-only" in command("prune", "--all", "--cache", server, status=1)


@pytest.mark.parametrize(
    "words",
    [
        "prune --older-than 30",
        "prune --older-than 6M",
        "prune --older-than=-1d",
        "prune --max-size 20",
        "prune --max-size nanG",
        "prune --kind wheel",
        "list --all",
        "list --kind wheels",
        "verify --max-size 0",
    ],
)
def test_a_doubtful_option_is_refused(command, words):
    assert command(*words.split(), "--json", status=2)["error"]["id"] == "usage"
