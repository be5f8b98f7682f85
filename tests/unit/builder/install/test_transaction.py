"""Replacing an apex, with a SIGKILL before every change to a file."""

import errno
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from apex_build.builder.install import transaction
from apex_build.builder.install.installed import find_installs, listed_paths
from apex_build.builder.install.outgoing import outgoing_paths
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import ignore
from support.builds import files_in
from support.events import listen
from support.installs import distribution, kept, killed_at, old_apex, visible
from support.toolchains import write


def replace(site, notify=ignore):
    listen(notify)
    with transaction.begin(site) as change:
        distribution(change.stage, "apex-2.dist-info", {"apex/__init__.py": "new", "bnp.so": ""})
        target = SimpleNamespace(site_packages=site, prefix=site)
        outgoing = outgoing_paths(target, find_installs("apex", site), (), (), ["apex"])
        change.commit(outgoing, change.stage)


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


def test_a_journal_of_the_release_that_installed_only_apex(tmp_path):
    old_apex(tmp_path / "old")
    site = tmp_path / "site"
    old_apex(site / ".apex-build-transaction-0123abcd/old")
    (folder,) = site.glob(".apex-build-transaction-*")
    distribution(folder / "new", "apex-2.dist-info", {"apex/__init__.py": "new"})
    (folder / "new/apex").rename(site / "apex")
    (site / "torch-2.dist-info").mkdir()
    old = ["apex-0.1.dist-info", "apex", "amp_C.so"]
    journal = {"new": ["apex", "apex-2.dist-info"], "old": old, "metadata": old[:1]}
    write(folder / "journal", json.dumps(journal))
    transaction.recover(site)
    assert (visible(site), kept(site)) == (visible(tmp_path / "old"), {})


def widget(site, version):
    files = [
        "ns/widget/__init__.py",
        "ns/widget/setup.py",
        "../../bin/tool",
        f"../../share/{version}/x",
    ]
    site.mkdir(parents=True, exist_ok=True)
    texts = {**dict.fromkeys(files, version), "../../bin/same": "in both"}
    distribution(site, f"widget-{version}.dist-info", texts)
    return site / f"widget-{version}.dist-info"


def replace_widget(prefix):
    site = prefix / "lib/site"
    with transaction.begin(site) as change:
        staged = widget(change.stage / "lib/site", "2")
        incoming = [
            site / path.relative_to(staged.parent)
            for path in listed_paths(staged)
            if staged.parent in path.parents
        ]
        target = SimpleNamespace(site_packages=site, prefix=prefix)
        outgoing = outgoing_paths(target, find_installs("widget", site), incoming, (), ())
        change.commit(outgoing, staged.parent)


def contents(prefix):
    return {p.relative_to(prefix): p.is_dir() or p.read_bytes() for p in prefix.rglob("*")}


def fail_renames(monkeypatch, code, when):
    def rename(source, destination):
        if when(source, destination):
            raise OSError(code, os.strerror(code))
        os.rename(source, destination)

    monkeypatch.setattr(Path, "rename", rename)


@pytest.mark.parametrize("is_mounted", [False, True])
def test_scripts_and_data_are_rolled_back_too(tmp_path, monkeypatch, is_mounted):
    widget(tmp_path / "start/lib/site", "1")
    widget(tmp_path / "done/lib/site", "2")
    if is_mounted:
        fail_renames(
            monkeypatch, errno.EXDEV, lambda a, b: ("site" in a.parts) != ("site" in b.parts)
        )
    wholes, outcomes = [contents(tmp_path / "start"), contents(tmp_path / "done")], []
    for step in itertools.count():
        prefix = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        if not killed_at(step, lambda prefix=prefix: replace_widget(prefix)):
            break
        killed_at(step % 23, lambda prefix=prefix: transaction.recover(prefix / "lib/site"))
        transaction.recover(prefix / "lib/site")
        assert contents(prefix) in wholes, step
        outcomes.append(wholes.index(contents(prefix)))
    assert outcomes == sorted(outcomes) and {*outcomes} == {0, 1}


def test_a_folder_that_cannot_be_written_undoes_the_install(tmp_path, monkeypatch):
    widget(tmp_path / "lib/site", "1")
    before = files_in(tmp_path)
    fail_renames(monkeypatch, errno.EACCES, lambda _, to: to == tmp_path / "share/2/x")
    with pytest.raises(ApexBuildError, match=r"cannot replace .*share/2/x: Permission denied"):
        replace_widget(tmp_path)
    assert files_in(tmp_path) == before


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
