"""The tests that need a real GPU. `./run-tests --gpu` runs them, with no network."""

import os

import pytest

from support.runs import User


@pytest.fixture(scope="session")
def user(tmp_path_factory):
    """One with an empty cache, but with this machine's GPUs, toolkit and cores."""
    machine = {k: v for k, v in os.environ.items() if k.startswith(("CUDA_", "SLURM_"))}
    settings = {"MAX_JOBS": os.environ.get("MAX_JOBS", ""), "APEX_BUILD_OFFLINE": 1}
    return User(tmp_path_factory.mktemp("user"), machine | settings)
