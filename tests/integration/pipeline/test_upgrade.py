"""A cache that another release of apex-build filled."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from apex_build.cache.checked_json import dumps, loads
from apex_build.cache.match import bucket_of
from apex_build.core.record import Record
from apex_build.core.version import __version__
from support.builds import Environment
from support.runs import User
from support.toolchains import write
from support.trees import edit

OPTIONS = ("--ext", "none")
NOTICE = "Another release of apex-build made this wheel"
# What commit 63e8d60 wrote: the digest of its rules, and every key of its records.
FIRST_RULES = "595170f330f25103c1f2c917b1a68d047f3e5416e311e022cf105c4b2e3be7c6"
FIRST_KEYS = {
    *("schema", "target", "revision", "rules", "patches", "user_patches", "extensions"),
    *("left_out", "all_extensions", "archs", "all_archs", "modules", "needs", "engine", "nvcc"),
    *("cxx", "cuda_check_relaxed"),
}


@pytest.fixture
def upgraded(python_only, tmp_path):
    """A user whose one cache entry is as the first release stored it."""
    user = python_only.visitor(tmp_path / "user")
    (path,) = user.home.glob("wheels/v1/*/apex-*.json")
    entry = loads(path.read_bytes())
    entry["record"] = {key: entry["record"][key] for key in FIRST_KEYS} | {"rules": FIRST_RULES}
    del entry["record"]["revision"]["digest_version"]
    path.write_bytes(dumps(entry))
    path.parent.rename(path.parent.with_name(bucket_of(Record.from_json(entry["record"]))))
    return user


def test_the_first_releases_wheel_serves_cache_only_with_a_notice(upgraded, python_only, tree):
    run = upgraded.build(tree, *OPTIONS, "--cache-only").succeeded()
    assert run.wheel.read_bytes() == python_only.run.wheel.read_bytes()
    assert f"warning: {NOTICE}" in run.stderr
    assert NOTICE in upgraded.build(tree, *OPTIONS, "--cache-only", "--dry-run").succeeded().stderr
    upgraded.build(tree, "--ext", "cpp_ext", "--cache-only").refused("cache-miss", 3)


def test_it_is_found_for_a_tree_whose_digest_is_another_today(upgraded, tree):
    write(tree / ".gitignore", "build/\n")
    (tree / "setup.py").chmod(0o755)
    assert NOTICE in upgraded.build(tree, *OPTIONS, "--cache-only").succeeded().stderr
    write(tree / "apex/new.py")
    upgraded.build(tree, *OPTIONS, "--cache-only").refused("cache-miss", 3)


@pytest.mark.exhaustive
def test_where_building_is_allowed_it_is_made_again(upgraded, tree):
    assert upgraded.build(tree, *OPTIONS).succeeded().json["cache"] == "miss"
    assert NOTICE not in upgraded.build(tree, *OPTIONS, "--cache-only").succeeded().stderr


@pytest.fixture
def next_release(python_only, tmp_path):
    """Edits a copy of the tool, and gives a user of that copy who has today's cache."""
    package = tmp_path / "tool/apex_build"
    for name in ("", "patcher", "patches"):
        source = Path(find_spec(f"apex_build.{name}".rstrip(".")).origin).parent
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, package / name, ignore=skip, dirs_exist_ok=True)

    def release(*changes):
        for file, old, new in changes:
            edit(package / file, old, new)
        return User(python_only.visitor(tmp_path / "user").folder, {"PYTHONPATH": package.parent})

    return release


def test_code_that_cannot_change_a_wheel_keeps_it(next_release, tree):
    user = next_release(
        ("cli/doctor.py", "\ndef run(", "\nA = 1\n\n\ndef run("),
        ("core/version.py", '__version__ = "', '__version__ = "9'),
    )
    run = user.build(tree, *OPTIONS).succeeded()
    assert (run.json["cache"], NOTICE in run.stderr) == ("hit", False)


@pytest.mark.exhaustive
def test_a_copy_from_git_keeps_it_too_and_names_its_commit(next_release, tree, tmp_path):
    user, commit = next_release(), "1a2b3c4d" * 5
    info = write(tmp_path / "tool/apex_build-7.dist-info/METADATA", "Name: apex-build\n").parent
    write(info / "direct_url.json", json.dumps({"vcs_info": {"commit_id": commit}}))
    assert user.build(tree, *OPTIONS).succeeded().json["cache"] == "hit"
    target = Environment.make(tmp_path / "env")
    user.build(tree, *OPTIONS, "--rebuild", "--install", "--python", target.python).succeeded()
    (record,) = target.site.glob("apex-*/apex_build.json")
    assert json.loads(record.read_text())["tool_commit"] == commit
    rows = user.run("doctor", "--json", "--python", target.python).json["environment"]
    assert rows["apex-build"] == [f"{__version__} (commit 1a2b3c4d)"]
    assert rows["apex"][-1].endswith(rows["apex-build"][0])


@pytest.mark.parametrize(
    "file",
    ["patches/torch_six.py", "source/content.py", "builder/new.py", "resources/scripts/watch.py"],
)
def test_any_other_code_makes_it_another_releases(next_release, tree, tmp_path, file):
    user = next_release()
    with (tmp_path / "tool/apex_build" / file).open("a") as code:
        code.write("A = 1\n")
    assert NOTICE in user.build(tree, *OPTIONS, "--cache-only").succeeded().stderr
    assert user.build(tree, *OPTIONS, "--dry-run").succeeded().json["cache"] == "miss"
