"""`--install` into Pythons that are no virtual environments, and killed at every step."""

import itertools
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support.builds import Environment, real_target
from support.installs import ANSWER, Installer, kill_and_check, visible
from support.toolchains import write


def test_an_environment_that_conda_made(compiled, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p"]
    python = f"python={real_target().target.python}"
    subprocess.run([*create, tmp_path / "conda", python, "pip"], check=True)
    environment = Environment(tmp_path / "conda").seeing_torch()
    Installer(compiled, tmp_path, "--arch", "9.0")(environment).succeeded()
    assert environment.evaluate(f"import torch; {ANSWER}").stdout == "2"


@pytest.mark.parametrize(("whom", "stride"), [("tool", 1), ("both", 8), ("tool-but-not-pip", 8)])
def test_killed_at_any_step(python_only, tmp_path, whom, stride):
    """pip's steps are sampled: all of them write to the staging folder."""
    install = Installer(python_only, tmp_path, "--ext", "none")
    for step in itertools.count(0, stride):
        if not kill_and_check(install, tmp_path / str(step), whom, step):
            break
    assert step > 15


@pytest.mark.parametrize("with_pip", [True, False])
def test_an_externally_managed_python_is_left_alone(python_only, tmp_path, with_pip):
    install = Installer(python_only, tmp_path, "--ext", "none")
    environment = Environment.make(tmp_path / "env", with_pip=with_pip)
    # With a standard library and a program of its own, it is no longer a virtual environment.
    (environment.folder / "pyvenv.cfg").unlink()
    program = environment.python.resolve()
    environment.python.unlink()
    shutil.copy(program, environment.python)
    for path in Path(sysconfig.get_path("stdlib")).iterdir():
        if path.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            (environment.site.parent / path.name).symlink_to(path)
    where = environment.evaluate("import sysconfig; print(sysconfig.get_path('platlib'))")
    if where.stdout != str(environment.site):
        pytest.skip("this Python cannot be copied")
    marker = write(environment.site.parent / "EXTERNALLY-MANAGED", "[externally-managed]\n")
    before = visible(environment.site)
    install(environment).refused("install-failed", 1)
    assert visible(environment.site) == before
    marker.unlink()
    install(environment).succeeded()
