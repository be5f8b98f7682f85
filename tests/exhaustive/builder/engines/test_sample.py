"""The sample tree with the reference engine, which takes minutes, and with a second Python."""

import sys

from same_kernels import compare

from support.builds import phases_run, with_objects_of
from support.cuda_stand_in import launches, stand_in
from support.runs import TARGET
from support.toolchains import downloads_home

OPTIONS = ("--arch", "9.0")


def test_another_python_compiles_only_the_bindings(fast, tmp_path, pytestconfig):
    user = with_objects_of(fast[0], tmp_path / "other")
    (downloads_home(pytestconfig) / "environments").mkdir(parents=True, exist_ok=True)
    (user.home / "environments").symlink_to(downloads_home(pytestconfig) / "environments")
    other = "3.12" if sys.version_info[:2] != (3, 12) else "3.11"
    run = user.build(fast[1], *OPTIONS, "--python", other, "--torch", fast[2].json["torch"])
    assert phases_run(run) in (["C++"], ["C++", "C++"])  # by that Python's own flags


def test_the_reference_engine_compiles_each_file(reference):
    _, _, run = reference
    assert (run.json["engine"], run.json["compiled"]) == ("reference", 6)
    assert {run.checks[name] for name in ("complete", "imports", "device code", "platform")} == {
        "passed"
    }
    assert "6/6 files" in run.stderr


def test_both_engines_give_the_same_kernels_and_functions(fast, reference):
    assert compare(reference[2].wheel, fast[2].wheel, TARGET) == (4, 4, [])


def test_both_engines_launch_the_same_kernels_in_the_numerics_check(fast, reference, tmp_path):
    variables = stand_in(tmp_path, TARGET)
    ours, theirs = (launches(run.wheel, variables, TARGET) for _, _, run in (fast, reference))
    assert ours
    assert ours == theirs
