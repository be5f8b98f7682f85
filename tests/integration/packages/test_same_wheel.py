"""Our wheel is the one that `pip wheel --no-build-isolation` gives, but for what we add."""

import os
import shutil
import subprocess
import sys

import pytest
from same_wheel import differences

from support.builds import files_in, real_target
from support.odd_packages import CASES
from support.runs import TARGET
from support.toolchains import write

EVERY_RUN = {
    "data of every kind",
    "ignored files that it reads and packs",
}
ANSWERS = """
import glob, importlib.util, os
for path in sorted(glob.glob("**/*.so", recursive=True)):
    if open(path, "rb").read(4) == b"\\x7fELF":
        spec = importlib.util.spec_from_file_location(os.path.basename(path).split(".")[0], path)
        print(importlib.util.module_from_spec(spec).answer())
"""


def with_pip(tree, folder):
    """Build as pip does, which leaves it to the user to have `setup_requires` installed."""
    env = {**os.environ, "TORCH_CUDA_ARCH_LIST": "9.0", "MAX_JOBS": "1"}
    # NVIDIA's wheels have no libcudart.so for -lcudart to find.
    cudart = next(real_target().torch_dir.parent.glob("nvidia/*/lib/libcudart.so.*"))
    env["LIBRARY_PATH"] = str(write(folder / "lib/libcudart.so", f"INPUT({cudart})").parent)
    pip = [TARGET, "-m", "pip", "--quiet"]
    if "setuptools_scm" in (tree / "setup.py").read_text():
        env["PYTHONPATH"] = str(folder / "requirements")
        subprocess.run(
            [*pip, "install", "--target", env["PYTHONPATH"], "setuptools_scm"], check=True
        )
    options = ["--no-build-isolation", "--use-pep517", "--no-deps", "--no-index", "-w", folder]
    subprocess.run([*pip, "wheel", *options, tree], env=env, check=True)
    return next(folder.glob("*.whl"))


def answers(wheel, folder):
    shutil.unpack_archive(wheel, folder, "zip")
    torch = real_target().torch_dir
    libraries = [torch / "lib", *torch.parent.glob("nvidia/*/lib")]
    env = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
    said = subprocess.check_output([sys.executable, "-c", ANSWERS], cwd=folder, env=env, text=True)
    return " ".join(said.split())


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n in EVERY_RUN else pytest.mark.exhaustive) for n in CASES],
)
def test_the_wheel_is_the_packages_own(name, user, tmp_path):
    case = CASES[name]
    tree = case.write(tmp_path / "odd")
    before = files_in(tree)
    kernels = ("--arch", "9.0") if name == "kernels" else ("--ext", "cpp_ext")
    run = user.build(tree, "--package", "odd", *kernels).succeeded()
    assert files_in(tree) == before
    colleague = {"GIT_SSL_CAINFO": tmp_path, "USER": "another"}
    again = user.build(tree, "--package", "odd", *kernels, "--dry-run", env=colleague)
    assert again.succeeded().json["cache"] == "hit"
    assert run.json["engine"] == case.engine
    assert differences(run.wheel, with_pip(tree, tmp_path / "pip")) == []
    assert answers(run.wheel, tmp_path / "unpacked") == case.answers
