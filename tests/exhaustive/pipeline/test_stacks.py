"""The sample tree on old torches and on conda's, each with today's setuptools and NumPy."""

import subprocess

import pytest
from uv import find_uv_bin

from apex_build.core.home import fill_once
from apex_build.toolchain.download.conda import create_prefix
from apex_build.toolchain.python import base_python
from support.cuda_mirror import cuda_11_8
from support.downloading import record_of, tree, user  # noqa: F401
from support.toolchains import downloads_home
from support.web import serving

OPTIONS = ("--arch", "8.0")


@pytest.fixture
def downloads(pytestconfig, cuda_mirror):
    with serving(cuda_11_8(downloads_home(pytestconfig), libraries=True)) as url:
        cuda_mirror(url)
        yield downloads_home(pytestconfig)


def built(user, tree, folder, *options):
    run = user.build(tree, *OPTIONS, *options, "-v")
    record = record_of(run, folder)
    assert (record.engine, record.extensions) == ("fast", ("cpp_ext", "cuda_ext"))
    return run, record


@pytest.mark.parametrize(("torch", "python"), [("1.13.1", "3.8"), ("2.0.1", "3.10")])
def test_pypis_torch_for_cuda_11_7(torch, python, user, tree, downloads, tmp_path):
    def fill(folder):
        base = base_python.obtain(python, folder / "python", tmp_path / "log")
        uv = [find_uv_bin(), "-q", "--no-cache"]
        subprocess.run([*uv, "venv", "--python", base, folder / "venv"], check=True)
        packages = [f"torch=={torch}", "numpy", "setuptools", "packaging==21.3"]
        subprocess.run([*uv, "pip", "install", "--python", folder / "venv", *packages], check=True)

    options = ("--python", fill_once(downloads / f"torch-{torch}", fill) / "venv")
    user.build(tree, *OPTIONS, *options, "--dry-run").refused("package-missing", 3)
    _, record = built(user, tree, tmp_path, *options, "--allow-cuda-minor-mismatch")
    assert (record.target.torch, record.nvcc) == (f"{torch}+cu117", "11.8.89")


@pytest.mark.parametrize("cuda", ["11.8", "12.6"])
def test_conda_forges_torch(cuda, user, tree, downloads, tmp_path):
    def fill(prefix):
        build = f"cuda{cuda.replace('.', '')}*"
        specs = [f"pytorch ==2.5.1 {build}", f"cuda-version={cuda}"]
        log = tmp_path / "log"
        create_prefix(prefix, specs, offline=False, log=log, purpose="torch")

    prefix = fill_once(downloads / f"conda-torch-{cuda}", fill)
    run, record = built(user, tree, tmp_path, "--python", prefix)
    assert record.nvcc.startswith(f"{cuda}.")
    assert ("half a toolkit" in run.stderr) == (prefix / "bin/nvcc").exists() == (cuda == "12.6")


def test_torch_2_1_that_is_not_installed(user, tree, tmp_path):
    _, record = built(user, tree, tmp_path, "--torch", "2.1", "--python", "3.10")
    assert (record.target.torch, record.nvcc[:5]) == ("2.1.2+cu121", "12.1.")
