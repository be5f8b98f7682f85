"""What the last release has stored, as written by that release itself from this git history."""

import subprocess
import zipfile

import pytest

from support.builds import commit, git, phases_run
from support.project import ROOT
from support.runs import TARGET, User
from support.toolchains import write
from support.trees import light_tree

RELEASE = "d778bf9"
NOTICE = "Another release of apex-build made this wheel"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Today's user in the last release's home, a repository, and the release's wheel of it."""
    folder = tmp_path_factory.mktemp("release")
    git(ROOT, "archive", f"--output={folder}/release.tar", RELEASE)
    subprocess.run(["tar", "xf", "release.tar"], cwd=folder, check=True)
    package = (folder / "build_scripts").rename(folder / "apex_build")
    for name in ("patcher", "patches"):
        (folder / name).rename(package / name)
    tree = light_tree(folder / "apex")
    write(tree / ".gitignore", "build/\n")
    commit(tree, "v1")
    earlier = User(folder / "user", {"PYTHONPATH": folder, "APEX_BUILD_ARCH": "9.0"})
    run = earlier.build(tree.as_uri(), "--ref", "v1").succeeded()
    earlier.run("init", "--source", tree.as_uri(), "--ref", "v1", "--arch", "9.0").succeeded()
    assert "looked_for" not in str(earlier.run("cache", "list", "--json").succeeded().stdout)
    return User(earlier.folder, {"APEX_BUILD_ARCH": "9.0"}), tree, run.wheel


def test_its_wheel_serves_cache_only_however_the_source_is_named(stored, tmp_path):
    user, tree, wheel = stored
    for source, *ref in [(tree,), (tree, "--ref", "v1"), (tree.as_uri(), "--ref", "v1")]:
        run = user.build(source, *ref, "--cache-only").succeeded()
        assert (run.wheel, NOTICE in run.stderr) == (wheel, True)
    node = User(
        tmp_path, {**user.variables, "PATH": tmp_path, "APEX_BUILD_CACHE": user.home / "wheels"}
    )
    assert (
        node.build(tree.as_uri(), "--ref", "v1", "--cache-only").succeeded().wheel.name
        == wheel.name
    )


def test_its_cache_is_listed_checked_and_published(stored):
    user, _, wheel = stored
    assert wheel.name in user.run("cache", "list", "--json").succeeded().stdout
    user.run("cache", "verify").succeeded()
    assert wheel.name in user.run("index", "site", "--json").succeeded().stdout
    assert user.run("verify", wheel, "--json").succeeded().checks["imports"] == "passed"


def test_its_matrix_files_open(stored):
    user, tree, _ = stored
    matrix = user.folder.parent / "examples/matrix.toml"
    options = ("--source", tree, "--offline", "--dry-run", "--json")
    assert len(user.run("matrix", matrix, *options).json["cells"]) > 1


def test_its_objects_are_used_and_its_init_package_installs(stored):
    user, tree, _ = stored
    run = user.build(tree.as_uri(), "--ref", "v1", "--offline").succeeded()
    # For CUDA 13.2 that release names one more include folder, so the other commands differ.
    phases = phases_run(run)
    assert (run.json["cache"], phases.count("C++"), phases.count("ptxas")) == ("miss", 2, 0)
    asking = ("--python", TARGET, "--installer", "pip", "--out", ".")
    name = user.run("backend", "wheel", "third_party/apex", *asking).succeeded().stdout.strip()
    assert zipfile.ZipFile(user.folder / name).namelist() == zipfile.ZipFile(run.wheel).namelist()
