"""`apex-build matrix FILE` on this machine."""

from pathlib import Path

from support.builds import commit
from support.trees import edit, light_tree


def statuses(run):
    return [(cell["status"], (cell["error"] or {}).get("id")) for cell in run.json["cells"]]


def test_a_failed_cell_does_not_stop_the_rest_and_a_rerun_does_only_what_is_left(
    python_only, project, write, tmp_path
):
    """The cell that builds starts from a damaged cache entry, which saves a second build."""
    user = python_only.visitor(tmp_path / "user")
    (stored,) = (user.home / "wheels").rglob("*.whl")
    light_tree(project / "light")
    (project / "stale.diff").write_text("--- a/setup.py\n+++ b/setup.py\n@@ -1 +1 @@\n-no\n+yes\n")
    file = write("""
        [defaults]
        source = "light"
        ext = "none"
        [[include]]
        patch = "stale.diff"
        [[include]]
        out = "wheels"
    """)
    assert statuses(user.run("matrix", file, "--dry-run", "--json"))[1] == ("cached", None)
    stored.chmod(0o644)
    stored.write_bytes(b"torn")

    first = user.run("matrix", file, "--json")
    assert (first.status, statuses(first)) == (1, [("failed", "patch-failed"), ("built", None)])
    wheel = Path(first.json["cells"][1]["wheel"])
    assert wheel.parent == project / "wheels"
    content = wheel.read_bytes()
    wheel.unlink()

    again = user.run("matrix", file)
    assert again.status == 1
    assert "[patch-failed]" in again.stdout
    assert f"cached  {wheel}" in again.stdout
    assert again.stdout.endswith("1 failed, 1 cached\n")
    assert wheel.read_bytes() == content


def test_impossible_cells_are_skipped_before_anything_is_downloaded(user, write):
    file = write("""
        [matrix]
        python = ["3.9", "3.12"]
        torch = ["2.6.0", "2.14.1"]
        arch = ["7.0", "10.0"]
        [defaults]
        source = "apex"
    """)
    run = user.run("matrix", file, "--dry-run", "--json").succeeded()
    verdicts = {
        (cell["python"], cell["torch"], cell["arch"]): verdict
        for cell, verdict in zip(run.json["cells"], statuses(run), strict=True)
    }
    assert verdicts == {
        ("3.9", "2.6.0", "7.0"): ("pending", None),
        ("3.9", "2.6.0", "10.0"): ("skipped", "arch-unsupported"),
        ("3.12", "2.6.0", "7.0"): ("pending", None),
        ("3.12", "2.6.0", "10.0"): ("skipped", "arch-unsupported"),
        ("3.9", "2.14.1", "7.0"): ("skipped", "torch-unavailable"),
        ("3.9", "2.14.1", "10.0"): ("skipped", "torch-unavailable"),
        ("3.12", "2.14.1", "7.0"): ("skipped", "arch-unsupported"),
        ("3.12", "2.14.1", "10.0"): ("pending", None),
    }
    assert not (user.home / "environments").exists()
    assert not (user.folder / "dist").exists()


def test_skipping_is_no_failure_and_the_table_says_why(user, write):
    run = user.run("matrix", write('[matrix]\narch = ["3.0"]\n[defaults]\nsource = "apex"'))
    assert run.status == 0
    assert "3.0   skipped  nvcc" in run.stdout
    assert "cannot compile for 3.0" in run.stdout
    assert "No cell of this matrix can be built" in run.stderr


def test_an_extension_that_one_revision_lacks_is_skipped_and_a_mistyped_one_fails(
    user, project, write
):
    commit(project / "apex", "new")
    edit(project / "apex/setup.py", "--xentropy", "--other")
    commit(project / "apex")
    file = write("""
        [matrix]
        ref = ["new", "HEAD"]
        ext = ["xentropy", "xentorpy"]
        [defaults]
        source = "apex"
        arch = "9.0"
    """)
    run = user.run("matrix", file, "--dry-run", "--json")
    assert run.status == 1
    assert [status for status, _ in statuses(run)] == ["pending", "failed", "skipped", "failed"]


def test_credentials_reach_no_output(user, write):
    file = write('[[include]]\next = "none"\nsource = "https://me:hunter2@127.0.0.1:1/apex.git"')
    for options in ([], ["--json"], ["--emit", "github"]):
        run = user.run("matrix", file, "--offline", *options)
        assert "https://127.0.0.1:1/apex.git" in run.stdout
        assert "hunter2" not in run.stdout + run.stderr


def test_wrong_usage(user, write):
    file = write('[[include]]\nsource = "apex"')
    user.run("matrix", "absent.toml", "--json").refused("matrix-invalid", 2)
    user.run("matrix", file, "--json", "--mem", "4G").refused("usage", 2)
    user.run("matrix", file, "--json", "--emit=github", "--executor=slurm").refused("usage", 2)
