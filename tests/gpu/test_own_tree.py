"""The tree that `./run-tests --gpu FOLDER` names: its wheel passes the tree's own L0 tests."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.runs import TARGET

TREE = Path(os.environ.get("APEX_BUILD_TEST_CLONE", ""))
SUITES = ("run_optimizers", "run_fused_layer_norm", "run_mlp")

pytestmark = pytest.mark.skipif(Path() == TREE, reason="give a folder after --gpu")


@pytest.fixture(scope="module")
def built(user):
    return user.build(TREE, "--arch", "auto").succeeded()


def test_every_check_passes(built):
    assert set(built.checks.values()) == {"passed"}, built.json["checks"]


@pytest.mark.parametrize("suite", SUITES)
def test_its_l0_tests_pass_on_the_wheel(built, tmp_path, suite):
    zipfile.ZipFile(built.wheel).extractall(tmp_path)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [TARGET, "-B", "-m", "unittest", "discover", "-s", TREE / "tests/L0" / suite],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Ran 0 tests" not in done.stderr, done.stderr[-5000:]
