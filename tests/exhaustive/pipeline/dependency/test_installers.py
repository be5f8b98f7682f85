"""The package of `init` under poetry, and under a Python that is too old for apex-build."""

import shutil
import subprocess

from uv import find_uv_bin

from apex_build.core.home import fill_once
from apex_build.toolchain.python import base_python
from support.projects import NEW, OLD, real_poetry, team  # noqa: F401
from support.toolchains import downloads_home


def test_poetry_gets_a_wheel_and_follows_torch(team, pytestconfig):
    poetry = real_poetry(pytestconfig)
    project = f"""
[project]
name = "trainer"
version = "1"
requires-python = ">=3.10"
dependencies = ["torch=={OLD}", "apex"]

[tool.poetry]
package-mode = false
source = [{{ name = "ours", url = "{team.registry.index}" }}, {{ name = "PyPI" }}]
"""
    clone = team.project("poetry", {"pyproject.toml": project})
    clone.create_environment()
    clone.run(poetry, "sync").succeeded()
    assert clone.has_apex_for(OLD)
    clone.pip("check").succeeded()

    clone.change_torch("pyproject.toml")
    clone.run(poetry, "lock", compilers=False).succeeded()
    clone.run(poetry, "sync").succeeded()
    assert clone.has_apex_for(NEW)

    shutil.rmtree(clone.folder / ".venv")
    clone.create_environment()
    clone.run(poetry, "sync", compilers=False).succeeded()
    assert clone.has_apex_for(NEW)


def test_python_3_8_with_its_own_pip_and_a_real_torch(team, pytestconfig, tmp_path):
    def fill(folder):
        base = base_python.obtain("3.8", folder / "python", tmp_path / "log")
        subprocess.run([base, "-m", "venv", folder / "venv"], check=True)
        install = [find_uv_bin(), "pip", "install", "--no-cache", "--python", folder / "venv"]
        subprocess.run([*install, "torch==1.9.0"], check=True)

    python = fill_once(downloads_home(pytestconfig) / "python-3.8", fill) / "venv/bin/python"
    clone = team.project("pip-3.8", {"requirements.txt": "torch\n"}, "--ext", "cpp_ext")
    clone.run(python, "-m", "pip", "install", "-r", "requirements.txt").succeeded()
    code = "import torch, apex._built_for as b, apex_C; print(apex_C.answer(), b.BUILT_FOR)"
    assert clone.run(python, "-c", code).stdout == "1 1.9.0+cu102\n"
