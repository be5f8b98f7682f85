"""How much of a repository is fetched, from servers that allow more or less."""

import random
import re

import pytest

from apex_build.core import home
from apex_build.core.errors import UnsupportedError
from apex_build.source.git import Mirror
from support.builds import UPSTREAM, commit, git, redirect
from support.odd_packages import write_all
from support.runs import User
from support.toolchains import write
from support.web import serving

NONE = ("--ext", "none")


@pytest.fixture
def commits(tree, tmp_path, monkeypatch):
    """Three on main, of which the first is tagged, and one that only a pull request has."""
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "*")
    made = [commit(tree)]
    git(tree, "tag", "-a", "-m", "A release", "1.0")
    # Large and random, so that a server has begun to send before it fails.
    write(tree / "old.bin").write_bytes(random.Random(0).randbytes(1 << 20))
    made.append(commit(tree))
    (tree / "old.bin").unlink()
    made.append(commit(tree))
    made.append(git(tree, "commit-tree", "-p", "HEAD", "-m", "A proposal", "HEAD^{tree}"))
    git(tree, "update-ref", "refs/pull/7/head", made[-1])
    return made


def held(mirror):
    return set(git(mirror.repository.git_dir, "rev-list", "--all").split())


def lose_blob(tree, name):
    """Damage a repository. Return what repairs it."""
    blob = git(tree, "rev-parse", name)
    stored = tree / ".git/objects" / blob[:2] / blob[2:]
    lost = stored.rename(tree / ".git/lost")
    return lambda: lost.rename(stored)


@pytest.mark.parametrize(
    ("ref", "index"),
    [("main", 2), ("HEAD", 2), ("1.0", 0), ("refs/tags/1.0", 0), ("pull/7/head", 3), (None, 1)],
)
def test_only_the_commit_is_fetched(commits, tree, ref, index):
    mirror = Mirror(tree.as_uri())
    assert mirror.update(ref or commits[index]) == commits[index]
    assert held(mirror) == {commits[index]}


def test_an_abbreviation_needs_the_history_unless_its_hash_is_known(commits, tree):
    mirror = Mirror(tree.as_uri())
    assert mirror.update(commits[0][:8], commits[0]) == commits[0]
    assert held(mirror) == {commits[0]}
    assert mirror.update(commits[1][:8]) == mirror.update("main~1") == commits[1]
    assert held(mirror) == {*commits[:3]}


def test_a_history_that_was_fetched_is_never_cut_again(commits, tree):
    mirror = Mirror(tree.as_uri())
    mirror.update("pull/7/head")
    mirror.update(commits[3], with_history=True)
    head = commit(tree)
    assert [*map(mirror.update, ("main", "HEAD", "pull/7/head"))] == [head, head, commits[3]]
    assert not mirror.repository.is_shallow
    assert git(mirror.repository.git_dir, "describe", commits[3]).startswith("1.0-3-g")


def test_a_name_that_the_server_lacks_fetches_nothing_and_is_not_recalled(commits, tree):
    mirror = Mirror(tree.as_uri())
    assert mirror.update("mian") is None and not mirror.repository.git_dir.exists()
    git(tree, "branch", "topic")
    assert mirror.update("topic") == commits[2]
    git(tree, "branch", "-D", "topic")
    assert mirror.update("topic") is None


def test_a_server_that_refuses_a_hash_gives_all(commits, tree, tmp_path, monkeypatch):
    settings = write(tmp_path / "gitconfig", "[protocol]\nversion = 0\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    mirror = Mirror(tree.as_uri())
    assert mirror.update(commits[1]) == commits[1]
    assert held(mirror) == {*commits[:3]}


@pytest.mark.parametrize(("ref", "index"), [("main", 2), ("HEAD", 2), ("pull/7/head", 3)])
def test_a_static_web_server_gives_all(commits, tree, ref, index):
    git(tree, "update-server-info")
    with serving(tree / ".git") as url:
        assert Mirror(url).update(ref) == commits[index]
        assert Mirror(url).update(commits[1]) == commits[1]


def test_gits_own_failure_is_named_and_leaves_nothing(commits, tree):
    mirror = Mirror(tree.as_uri())
    write(tree / "a.bin").write_bytes(random.Random(1).randbytes(1 << 20))
    write_all(tree, {f"many/{number}": str(number) for number in range(200)})  # so git keeps a pack
    write(tree / "z.txt", "lost")
    commit(tree)
    lose_blob(tree, "HEAD:z.txt")
    for earlier in (None, "1.0"):
        if earlier:
            mirror.update(earlier)
        with pytest.raises(UnsupportedError) as raised:
            mirror.update("main")
        finding = raised.value.finding
        assert finding.id == "git-failed" and "network" not in finding.fix
        assert "unable to read" in "".join(finding.evidence)
        assert len([*home.items()]) == bool(earlier)
        assert sum(item.size for item in home.items()) < 100_000


@pytest.mark.parametrize(("lost", "is_cut"), [("other:x.txt", False), ("main~:old.bin", True)])
def test_a_damaged_server_gives_as_much_of_a_commits_history_as_it_has(commits, tree, lost, is_cut):
    git(tree, "checkout", "-q", "-b", "other")
    commit(write_all(tree, {"x.txt": "lost"}))
    lose_blob(tree, lost)
    mirror = Mirror(tree.as_uri())
    assert mirror.update("main") == mirror.update(commits[2], with_history=True) == commits[2]
    assert (mirror.is_cut_short(commits[2]), mirror.has("refs/tags/1.0")) == (is_cut, not is_cut)
    assert mirror.update("main") == commits[2]


def test_a_repository_that_lacks_an_old_blob_serves_what_it_can(
    commits, tree, python_only, tmp_path
):
    reader, url = python_only.visitor(tmp_path / "reader"), tree.as_uri()
    repair = lose_blob(tree, "HEAD~:old.bin")
    run = reader.build(url, *NONE, "--ref", "main").succeeded()
    assert run.json["commit"] == commits[2] and "warning" not in run.stderr
    name = f"{url.removeprefix('file://')} {commits[2][:8]}"
    assert name in reader.run("cache", "list").stdout
    run = reader.build(url, *NONE, "--ref", commits[1][:8]).refused("unknown-ref", 2)
    assert "all 40 digits" in run.stderr
    reader.build(url, *NONE, "--ref", commits[1]).refused("git-failed", 3)
    assert not [*reader.home.rglob("tmp_*")]
    repair()
    run = reader.build(url, *NONE, "--ref", commits[1][:8], "--dry-run").succeeded()
    assert run.json["commit"] == commits[1]


def test_a_fork_that_lacks_an_old_blob_and_our_choice_gives_its_default_branch(
    commits, tree, python_only, tmp_path
):
    lose_blob(tree, "HEAD~:old.bin")
    run = python_only.visitor(tmp_path / "reader").build(tree.as_uri(), *NONE).succeeded()
    assert run.json["commit"] == commits[2]


def test_offline_the_default_branch_does_not_pass_for_an_unfetched_choice(
    commits, tree, python_only, tmp_path
):
    reader, env = python_only.visitor(tmp_path / "reader"), redirect(UPSTREAM, tree)
    reader.build(UPSTREAM, *NONE, "--ref", "HEAD", env=env).succeeded()
    reader.build(UPSTREAM, *NONE, "--offline", env=env).refused("offline", 3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("command", ["git describe", "sh version.sh"])
def test_a_build_that_asks_git_gets_the_history(commits, tree, user, tmp_path, command):
    write(tree / "version.sh", "git describe\n")
    asking = f"__import__('subprocess').getoutput({command!r}).replace('-', '.').rpartition('.')[0]"
    setup_py = re.sub(r'version="[^"]*"', f"version={asking}", (tree / "setup.py").read_text())
    write(tree / "setup.py", setup_py)
    commit(tree)
    options = ("--source", tree.as_uri(), "--ref", "main", *NONE, "--json")
    user.run(*options, "--dry-run").succeeded()
    assert "the history" in user.run(*options, "--offline").refused("offline", 3).stderr
    assert "Fetching the history" in user.run("download", *options).succeeded().stderr
    assert user.run(*options, "--offline").succeeded().wheel.name.startswith("apex-1.0.3+")

    shared = {"APEX_BUILD_CACHE": user.home / "wheels"}
    assert User(tmp_path / "other", shared).run(*options).succeeded().json["cache"] == "hit"
    assert user.build(tree, *NONE).succeeded().json["cache"] == "hit"
    user.run("cache", "prune", "--kind", "mirrors").succeeded()
    assert user.run(*options).succeeded().json["cache"] == "hit"
