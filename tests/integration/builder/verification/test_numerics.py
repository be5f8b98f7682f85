"""The comparisons of the check `numerics`. Only the device is not the real one."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from apex_build.core.tables import SAMPLE, SCRIPTS
from support.runs import TARGET

OUTPUT, INPUT, WEIGHT, BIAS = (
    "output",
    *(f"gradient of the {x}" for x in ("input", "weight", "bias")),
)
ADAM = ("bias", "beta2", "decay", "eps", "eps-in-root", "eps-corrected")
NORM = {
    **dict.fromkeys(("variance", "eps", "weight", "nan"), OUTPUT),
    **dict.fromkeys(("backward-weight", "input-gradient-zero", "input-gradient-nan"), INPUT),
    **dict.fromkeys(("weight-gradient-zero", "weight-gradient-nan"), WEIGHT),
}
LAYER = {**NORM, "bias": OUTPUT, "bias-gradient-zero": BIAS, "bias-gradient-nan": BIAS}
# Each fault of stand_ins.py, the class that has it, and the tensor that shows it.
MUTANTS = {
    **{f"adam-{fault}": ("FusedAdam", "first weight") for fault in ADAM},
    **{f"sgd-{fault}": ("FusedSGD", "first weight") for fault in ("momentum", "decay")},
    **{f"layer-{fault}": ("FusedLayerNorm", tensor) for fault, tensor in LAYER.items()},
    **{f"rms-{fault}": ("FusedRMSNorm", tensor) for fault, tensor in NORM.items()},
}
ALL_MATCH = "FusedAdam, FusedSGD, FusedLayerNorm, FusedRMSNorm match"


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    command = [TARGET, Path(__file__).with_name("stand_ins.py"), SCRIPTS / "check_numerics.py"]
    command += [SAMPLE, "none", "raises", "memory", *MUTANTS]
    output = subprocess.check_output(command, cwd=tmp_path_factory.mktemp("wheel"))
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize("fault", MUTANTS)
def test_a_mutant_is_caught(answers, fault):
    name, tensor = MUTANTS[fault]
    assert answers[fault]["status"] == "failed"
    assert re.fullmatch(
        rf"{name} differs from torch by \S+ in the {tensor}", answers[fault]["detail"]
    )


@pytest.mark.parametrize(
    ("fault", "status", "detail"),
    [
        ("none", "passed", ALL_MATCH),
        ("tight", "passed", ALL_MATCH),  # at a twentieth of the tolerance
        ("sample", "passed", "FusedAdam, FusedLayerNorm match"),
        ("early adam", "passed", "FusedSGD, FusedLayerNorm, FusedRMSNorm match"),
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
    assert wrong == "torch's own LayerNorm differs from the CPU's by 1 in the output"
    assert raising.startswith("torch's own AdamW fails: KeyError")
