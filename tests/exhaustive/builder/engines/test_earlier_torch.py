"""The shortcuts hold for the last torch with CUDA 13.0, whose Thrust is another."""

from support.downloading import PYTHON, record_of, tree, user  # noqa: F401
from support.habits import check_shortcuts

TORCH = ("--torch", "2.14.1", *PYTHON)


def test_files_are_joined_and_another_architecture_adds_only_device_code(user, tmp_path):
    check_shortcuts(user, tmp_path / "tree", *TORCH)


def test_the_sample_builds(user, tree, tmp_path):
    assert record_of(user.build(tree, *TORCH, "--arch", "8.0"), tmp_path).nvcc.startswith("13.0.")
