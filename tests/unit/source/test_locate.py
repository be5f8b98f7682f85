"""What a cache hit asks of a folder."""

from dataclasses import replace

import pytest

from apex_build.core import process
from apex_build.source import extras
from apex_build.source.locate import Locator
from support.builds import commit, git
from support.records import make_record


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "setup.py").write_text("")
    (tmp_path / ".gitignore").write_text("*.json\n")
    (tmp_path / "local.json").write_text("one")
    commit(tmp_path)
    return tmp_path


def locate(folder):
    locator = Locator("odd", ".", (), lambda *_: None, None, offline=True, cache_only=False)
    return locator.locate(str(folder), None, lambda: None)


def built_from(folder, *patterns):
    found = extras.find(locate(folder).check_out(), patterns)
    return replace(make_record(), looked_for=patterns, found=found)


def test_ignored_files_are_compared_without_running_git_again(clone, monkeypatch):
    record, source = built_from(clone, "*.json"), locate(clone)
    older = replace(record, found={"local.json": "0" * 64})
    monkeypatch.setattr(process, "run", lambda command, **_: pytest.fail(f"ran {command}"))
    assert (source.has_same_extras(record), source.has_same_extras(older)) == (True, False)


@pytest.mark.parametrize(
    ("pattern", "change"), [(extras.HISTORY, "tag 2.0"), (extras.BRANCH, "checkout -b other")]
)
def test_git_is_asked_if_the_build_asked_it(clone, pattern, change):
    record = built_from(clone, pattern)
    assert locate(clone).has_same_extras(record)
    git(clone, *change.split())
    assert not locate(clone).has_same_extras(record)
