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
    output = subprocess.check_output(command, cwd=tmp_path_factory.mktemp("wheel"))
    return json.loads(output.splitlines()[-1])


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
        ("ptx raises", "skipped", "the driver may be too old"),
        ("ptx adam-bias", "failed", "FusedAdam differs"),
    ],
)
def test_comparison(answers, fault, status, detail):
    assert answers[fault]["status"] == status
    assert answers[fault]["detail"].startswith(detail)


def test_torch_itself_is_held_to_its_results_on_the_cpu(answers):
    sound, wrong, raising = answers["torch"]
    assert sound is None
    assert wrong == "torch's own LayerNorm differs from the CPU's by 1"
    assert raising.startswith("torch's own AdamW fails: KeyError")
