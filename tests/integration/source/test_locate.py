"""Folders and archives: one source has one identity, however it arrives."""

import shutil
import zipfile

import pytest

from apex_build.source import content
from support.builds import UPSTREAM, git, redirect
from support.runs import User
from support.toolchains import write


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_the_same_source(python_only, tree, tmp_path, kind):
    file = shutil.make_archive(tmp_path / "apex-master", kind, tmp_path, tree.name)
    python_only.visitor(tmp_path / "u").build(file, "--ext", "none", "--cache-only").succeeded()


def test_the_current_folder_is_the_default_and_may_hold_the_cache(python_only, tree):
    shutil.copytree(python_only.user.home / "wheels", tree / "ci/cache")
    write(tree / "kept/sources/one/tree/setup.py")
    user = User(tree, {"APEX_BUILD_HOME": tree / "kept", **redirect(UPSTREAM, tree / "absent")})
    user.run("--ext", "none", "--cache", "ci/cache", "--cache-only").succeeded()


def test_a_repository_with_no_commit_yet(user, tree):
    git(tree, "init", "-q")
    user.run("download", "--source", tree, "--ext", "none").succeeded()


def test_a_folder_past_the_limit(user, tree):
    for part in range(content.MAX_BYTES // content.LARGE_BYTES + 1):
        with (tree / f"csrc/{part}.bin").open("wb") as sparse:
            sparse.truncate(content.LARGE_BYTES)
    user.build(tree).refused("source-too-large", 2)


def test_a_zip_that_leads_outside(user, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr(str(tmp_path / "escaped"), "")
    user.build(tmp_path / "bad.zip").refused("archive-unsafe", 2)
    assert not (tmp_path / "escaped").exists()
