"""`--install` into an environment that has to be downloaded."""

import shutil
import subprocess

import pytest

from support.builds import Environment, real_target
from support.installs import ANSWER, Installer


def test_an_environment_that_conda_made(compiled, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p"]
    python = f"python={real_target().target.python}"
    subprocess.run([*create, tmp_path / "conda", python, "pip"], check=True)
    environment = Environment(tmp_path / "conda").seeing_torch()
    Installer(compiled, tmp_path, "--arch", "9.0")(environment).succeeded()
    assert environment.evaluate(f"import torch; {ANSWER}").stdout == "2"
