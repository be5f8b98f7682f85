"""Replacing an apex, with a SIGKILL before every change to a file."""

import itertools
import os
import shutil
import signal
import sys

import pytest

from apex_build.builder.install import transaction
from apex_build.builder.install.installed import files_of, find_installs
from apex_build.core.events import ignore
from support.events import listen
from support.installs import distribution, kept, killed_at, old_apex, visible
from support.toolchains import write


def replace(site, notify=ignore):
    listen(notify)
    with transaction.begin(site) as change:
        distribution(change.stage, "apex-2.dist-info", {"apex/__init__.py": "new", "bnp.so": ""})
        change.commit([p for old in find_installs([site]) for p in files_of(old)], change.stage)


def test_killed_at_any_step_it_leaves_the_old_apex_or_the_new_and_loses_nothing(tmp_path):
    start = tmp_path / "start"
    old_apex(start)
    write(start / "apex/mine.py", "mine")
    write(start / "apex.egg-link", "/checkout\n.")
    write(start / "easy-install.pth", "/checkout\n/other\n")
    replace(done := shutil.copytree(start, tmp_path / "done"))
    outcomes = []
    for step in itertools.count():
        site = shutil.copytree(start, tmp_path / str(step))
        if not killed_at(step, lambda site=site: replace(site)):
            break
        events = []
        listen(events.append)
        transaction.recover(site)
        outcomes.append([visible(start), visible(done)].index(visible(site)))
        assert kept(site) == ({"apex/mine.py": b"mine"} if outcomes[-1] else {})
        assert not outcomes[-1] or not any("Undid" in event.text for event in events)
        assert not [*site.glob(".apex-build-transaction-*")]
    assert outcomes == sorted(outcomes) and {*outcomes} == {0, 1}


def half_replaced(site):
    """Kill an install once its package is in place, and its metadata is not."""
    old_apex(site)

    def kill(event, arguments):
        if event == "os.rename" and arguments[1] == str(site / "apex-2.dist-info"):
            os.kill(os.getpid(), signal.SIGKILL)

    assert killed_at(-1, lambda: (sys.addaudithook(kill), replace(site)))
    return site


def test_recovery_may_be_killed_too(tmp_path):
    old_apex(tmp_path / "old")
    start = half_replaced(tmp_path / "start")
    for step in itertools.count():
        site = shutil.copytree(start, tmp_path / str(step))
        was_killed = killed_at(step, lambda site=site: transaction.recover(site))
        transaction.recover(site)
        assert (visible(site), kept(site)) == (visible(tmp_path / "old"), {})
        if not was_killed:
            break
    assert step > 10


@pytest.mark.parametrize("since", ["apex/.git/HEAD", "apex-3.dist-info/RECORD"])
def test_what_was_put_there_after_the_kill_stays(tmp_path, since):
    write(half_replaced(tmp_path) / since)
    before = visible(tmp_path)
    transaction.recover(tmp_path)
    assert visible(tmp_path) == before


def test_what_was_added_or_edited_is_kept_and_named(tmp_path):
    old_apex(tmp_path)
    mine = {"apex/amp/__init__.py": b"edited", "apex/mine.py": b"mine", "bnp.so": b"unlisted"}
    for name, data in {**mine, "apex/__pycache__/mine.cpython-311.pyc": b""}.items():
        write(tmp_path / name, data.decode())
    events = []
    replace(tmp_path, events.append)
    assert kept(tmp_path) == mine
    assert "apex/amp/__init__.py and 2 more" in events[0].text


@pytest.mark.parametrize("link", ["apex", "apex/amp"])
def test_the_target_of_a_link_is_not_touched(tmp_path, link):
    old_apex(site := tmp_path / "site")
    target = (site / link).rename(tmp_path / "target")
    (site / link).symlink_to(target)
    before = visible(target)
    replace(site)
    assert visible(target) == before and not (site / link).is_symlink()


def test_easy_install_keeps_its_link_its_bytes_and_a_folder_that_another_link_needs(tmp_path):
    site, listing = tmp_path / "site", tmp_path / "shared.pth"
    write(site / "apex-0.1-py3.6.egg/apex/__init__.py")
    for name in ("apex", "other"):
        write(site / f"{name}.egg-link", "/both\n.")
    listing.write_bytes(b"./apex-0.1-py3.6.egg\n/both\n/caf\xe9\r\n")
    (site / "easy-install.pth").symlink_to(listing)
    replace(site)
    assert listing.read_bytes() == b"/both\n/caf\xe9\r\n"
    assert (site / "easy-install.pth").is_symlink()
