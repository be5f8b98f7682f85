"""The sample tree's kernels, on this machine's GPU."""

import subprocess

import pytest

from support.runs import TARGET, sample_copy
from support.trees import edit

OPTIONS = ("--arch", "auto", "--ext", "cuda_ext")
CAPABILITY = "import torch; print(*torch.cuda.get_device_capability(), sep='.')"


@pytest.fixture(scope="module")
def built(user, tmp_path_factory):
    return user.build(sample_copy(tmp_path_factory.mktemp("right") / "tree"), *OPTIONS).succeeded()


def test_arch_auto_finds_the_gpu_that_torch_sees(built):
    assert built.json["arch_source"] == "gpus"
    assert (
        subprocess.check_output([TARGET, "-c", CAPABILITY], text=True).strip() in built.json["arch"]
    )


def test_every_check_passes(built):
    assert set(built.checks.values()) == {"passed"}, built.json["checks"]


def test_numerics_catches_a_wrong_kernel(user, tmp_path):
    tree = sample_copy(tmp_path / "tree")
    edit(tree / "csrc/multi_tensor_adam.cu", "weight[i] -= ", "weight[i] += ")
    error = user.build(tree, *OPTIONS).refused("verification-failed", 1).json["error"]
    assert error["evidence"][0].startswith("numerics: FusedAdam differs from torch")
