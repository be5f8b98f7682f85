"""A cache that an admin has named, beside the user's own."""

import shutil

from support.toolchains import with_mounts, write

NONE = ("--ext", "none")


def test_a_read_only_cache_leaves_the_users_own_at_work(user, python_only, tree, tmp_path):
    shared = shutil.copytree(python_only.user.home / "wheels", tmp_path / "shared")
    user.variables["APEX_BUILD_CACHE"] = shared

    def read_only(command):
        return with_mounts([["--bind", "-o", "ro", shared, shared]], command)

    def build():
        run = user.build(tree, *NONE, wrap=read_only).succeeded()
        assert "warning" not in run.stderr
        return run.json["cache"]

    assert build() == "hit"
    write(tree / "apex/mine.py")
    assert [build(), build()] == ["miss", "hit"]
    pruned = user.run("cache", "prune", "--kind", "wheels", "--json", wrap=read_only).succeeded()
    assert [item["path"].startswith(str(user.home)) for item in pruned.json["removed"]] == [True]


def test_a_wheel_that_was_built_alone_reaches_the_team(user, python_only, tree, tmp_path):
    first, shared = python_only.visitor(tmp_path / "first"), ("--cache", tmp_path / "shared")
    user.build(tree, *NONE, *shared, "--cache-only").refused("cache-miss", 3)
    assert "Also stored in" in first.build(tree, *NONE, *shared).succeeded().stderr
    run = user.build(tree, *NONE, *shared, "--cache-only").succeeded()
    assert run.wheel.read_bytes() == python_only.run.wheel.read_bytes()


def test_a_github_job_is_listed_until_the_named_cache_has_the_wheel(python_only, tree, tmp_path):
    runner, shared = python_only.visitor(tmp_path / "runner"), ("--cache", tmp_path / "shared")
    file = tmp_path / "matrix.toml"
    file.write_text(f"[[include]]\nsource = '{tree}'\next = 'none'\n")

    def jobs(*options):
        return runner.run("matrix", file, "--emit=github", "--json", *options).json["count"]

    assert (jobs(), jobs(*shared)) == (0, 1)
    assert runner.build(tree, *NONE, *shared).succeeded().json["cache"] == "hit"
    assert jobs(*shared) == 0


def test_a_dry_run_says_why_it_misses(user, python_only, tree, tmp_path):
    def why(somebody, *options):
        plan = somebody.build(tree, *NONE, "--dry-run", *options).succeeded().json["plan"]
        return next(line for line in plan if line.startswith("cache: miss."))

    reader = python_only.visitor(tmp_path / "reader")
    assert f"No wheel of this package was found in {user.home / 'wheels'}." in why(user)
    assert "--rebuild" in why(reader, "--rebuild")
    write(tree / "apex/mine.py")
    assert f"{python_only.run.wheel.name} in" in (said := why(reader)) and "built from" in said
