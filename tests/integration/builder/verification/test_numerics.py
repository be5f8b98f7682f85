"""The comparisons of the check `numerics`. Only the device is not the real one."""

import json
import subprocess
from pathlib import Path

import pytest

from apex_build.core.tables import SCRIPTS
from support.runs import TARGET


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    command = [TARGET, Path(__file__).with_name("stand_ins.py"), SCRIPTS / "check_numerics.py"]
    return json.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("wheel")))


@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("none", "passed", "FusedAdam, FusedSGD, FusedLayerNorm, FusedRMSNorm match"),
        ("adam-bias", "failed", "FusedAdam differs"),
        ("sgd-momentum", "failed", "FusedSGD differs"),
        ("layer-variance", "failed", "FusedLayerNorm differs"),
        ("nan", "failed", "FusedLayerNorm differs"),
        ("rms-gradient", "failed", "FusedRMSNorm differs"),
        ("raises", "failed", "FusedAdam raised RuntimeError: no kernel image"),
        ("no modules", "skipped", "no comparison"),
        ("memory", "skipped", "other programs"),
        ("reference", "skipped", "torch's own AdamW fails"),
    ],
)
def test_comparison(answers, fault, status, detail):
    assert answers[fault]["status"] == status
    assert answers[fault]["detail"].startswith(detail)
