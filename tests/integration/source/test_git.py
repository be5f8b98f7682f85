"""Repositories and URLs, with real git."""

import socket

import pytest

from support.builds import UPSTREAM, commit, files_in, git, redirect
from support.runs import User
from support.toolchains import with_mounts, write


@pytest.fixture
def reader(python_only, tmp_path):
    """Commits that leave the tree as it is are hits for this user, and so are quick."""
    return python_only.visitor(tmp_path / "reader")


def commit_built(user, source, *options, **settings):
    return user.build(source, "--ext", "none", *options, **settings).succeeded().json["commit"]


def test_a_ref_of_a_folder_leaves_out_its_edits(reader, tree):
    tagged = commit(tree, "v1")
    write(tree / "apex/draft.py")
    before = files_in(tree)
    assert commit_built(reader, tree, "--ref", "v1", "--cache-only") == tagged
    assert files_in(tree) == before


def test_a_clone_its_head_and_its_url_share_one_entry(reader, tree):
    commit(tree)
    for source in ([tree], [tree, "--ref", "HEAD"], [tree.as_uri(), "--ref", "HEAD"]):
        assert reader.build(*source, "--ext", "none").succeeded().json["cache"] == "hit"
    assert len(reader.run("cache", "list", "--json").json["entries"]) == 1


def test_a_branch_is_followed(reader, tree):
    for _ in range(2):
        head = commit(tree)
        assert commit_built(reader, tree.as_uri(), "--ref", "main") == head


def test_a_pull_request_is_followed(reader, tree):
    commit(tree)
    git(tree, "checkout", "-q", "--detach")
    for _ in range(2):
        git(tree, "update-ref", "refs/pull/7/head", head := commit(tree))
        assert commit_built(reader, tree.as_uri(), "--ref", "pull/7/head") == head


def test_a_tag_is_fetched_once(reader, tree, tmp_path):
    tagged, url = commit(tree, "v1"), tree.as_uri()
    commit_built(reader, url, "--ref", "v1")
    tree.rename(tmp_path / "gone")
    assert commit_built(reader, url, "--ref", "v1") == tagged
    assert commit_built(reader, url, "--ref", tagged[:8]) == tagged


def test_outside_a_tree_the_source_is_upstream(reader, tree):
    for _ in range(2):
        head = commit(tree)
        run = reader.run("--ext", "none", "--json", env=redirect(UPSTREAM, tree)).succeeded()
        assert run.json["commit"] == head
        assert "Using the default branch" in run.stderr


@pytest.mark.parametrize("as_url", [True, False])
def test_without_git_a_ref_means_what_the_cache_recalls(reader, tree, tmp_path, as_url):
    head, source = commit(tree), tree.as_uri() if as_url else tree
    commit_built(reader, source, "--ref", "main")
    node = User(tmp_path / "node", {"PATH": tmp_path, "APEX_BUILD_CACHE": reader.home / "wheels"})
    assert commit_built(node, source, "--ref", "main", "--cache-only") == head


def test_an_old_mirror_does_not_turn_a_shared_branch_back(reader, tree, tmp_path, monkeypatch):
    url, shared = tree.as_uri(), {"APEX_BUILD_CACHE": reader.home / "wheels"}
    behind, node = User(tmp_path / "behind", shared), User(tmp_path / "node", shared)
    heads = []
    for day, user in enumerate((behind, reader), start=1):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2024-01-0{day}T00:00:00Z")
        heads.append(commit(tree))
        commit_built(user, url, "--ref", "main")
    assert commit_built(behind, url, "--ref", "main", "--offline") == heads[0]
    assert commit_built(node, url, "--ref", "main", "--cache-only") == heads[1]


@pytest.mark.parametrize("as_url", [True, False])
def test_an_unknown_ref_gets_the_nearest(user, tree, as_url):
    commit(tree, "25.04")
    run = user.build(tree.as_uri() if as_url else tree, "--ref", "25.4").refused("unknown-ref", 2)
    assert "Did you mean 25.04?" in run.stderr


@pytest.mark.parametrize("start", ["http://me:s3cret@", "git://"])
def test_no_network(user, start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{start}127.0.0.1:{closed.getsockname()[1]}/apex-404.git"
        run = user.build(url, env={"no_proxy": "*"}).refused("no-network", 3)
    assert "s3cret" not in run.stdout + run.stderr


def test_a_fault_in_gits_settings_is_not_the_networks(user, tree, tmp_path):
    commit(tree)
    env = {"GIT_CONFIG_GLOBAL": write(tmp_path / "gitconfig", "[broken\n")}
    assert "bad config line 1" in user.build(tree.as_uri(), env=env).refused("git-failed", 3).stderr


def test_a_url_that_is_no_repository(user, tmp_path):
    user.build((tmp_path / "absent").as_uri()).refused("source-refused", 2)


def test_a_shallow_clone_says_so(reader, tree, tmp_path):
    commit(tree, "25.04")
    head, clone = commit(tree), tmp_path / "shallow"
    git(tmp_path, "clone", "-q", "--depth=1", tree.as_uri(), clone)
    run = reader.build(clone, "--ref", "25.04").refused("unknown-ref", 2)
    assert "git fetch --unshallow --tags" in run.json["error"]["fix"]
    run = reader.build(clone.as_uri(), "--ext", "none", "--ref", "main").succeeded()
    assert run.json["commit"] == head


@pytest.mark.parametrize("like_its_commit", [False, True])
def test_a_branch_that_looks_like_a_commit_is_followed(reader, tree, tmp_path, like_its_commit):
    first, url = commit(tree), tree.as_uri()
    name = first[:8] if like_its_commit else "20250401"
    git(tree, "checkout", "-q", "-b", name)
    assert commit_built(reader, url, "--ref", name) == first
    node = User(tmp_path / "node", {"APEX_BUILD_CACHE": reader.home / "wheels"})
    for user in (node, reader):  # the first has the saved ref and no mirror
        head = commit(tree)
        assert commit_built(user, url, "--ref", name) == head


def test_in_a_clone_a_remote_branch_wins_over_a_commit(reader, tree):
    first, head = commit(tree), commit(tree)
    git(tree, "update-ref", f"refs/remotes/origin/{first[:8]}", head)
    assert commit_built(reader, tree, "--ref", first[:8]) == head


@pytest.mark.parametrize(
    "start",
    ["http://localhost:Qz7/Xk9", "http:/localhost:Qz7", "http://me:Qz7@Xk9", "git://me:Qz7", "Qz7"],
)
def test_a_mistyped_url_shows_no_password(user, start):
    url = f"{start}@127.0.0.1:9/apex.git"
    run = user.build(url, "-v", wrap=lambda command: with_mounts([], command, network=False))
    assert run.json["error"]["id"] in ("source-missing", "source-refused", "no-network")
    kept = f"{run.stdout} {run.stderr} {files_in(user.folder)}".lower()
    assert "qz7" not in kept and "xk9" not in kept
