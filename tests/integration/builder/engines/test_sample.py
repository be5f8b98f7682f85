"""Real compiles against torch's headers."""

import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from same_kernels import compare, kernels
from uv import find_uv_bin

from support.builds import commit, phases_run, with_objects_of
from support.cuda_stand_in import launches, stand_in
from support.project import ROOT
from support.runs import TARGET, User, sample_copy
from support.trees import edit

OPTIONS = ("--arch", "9.0")
# flatten.cpp has only Python's flags, and joins the others if those have their -O3.
CXX_UNITS = 1 if re.findall(r"-O\w", sysconfig.get_config_var("CFLAGS"))[-1:] == ["-O3"] else 2
PROVEN = dict.fromkeys(("complete", "imports", "device code", "platform"), "passed")


def test_the_fast_engine_is_the_default_and_compiles_six_files_in_few_runs(fast):
    _, _, run = fast
    assert (run.json["engine"], run.json["compiled"]) == ("fast", 1 + CXX_UNITS)
    assert run.checks.items() >= PROVEN.items()
    assert "again" not in run.stderr
    assert "source: apex-build's sample, not apex" in run.stderr
    assert {"patch", "describe", "compile", "pack", "verify"} <= run.json["seconds"].keys()


def test_tensors_pass_through_the_slim_bindings_and_joined_files_call_each_other(fast, tmp_path):
    zipfile.ZipFile(fast[2].wheel).extractall(tmp_path)
    script = """
import torch, apex_C, amp_C
print(apex_C.flatten([torch.ones(1, 2), torch.zeros(1)]).tolist())
try:
    amp_C.adam([torch.ones(1)] * 4, 1, 0.1, 0.9, 0.99, 1e-8, 0.0)
except RuntimeError as error:
    print(error)
"""
    done = subprocess.run([TARGET, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[:2] == ["[1.0, 1.0, 0.0]", "scale takes a tensor on a GPU"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """This project's files as a git repository outside the checkout."""
    folder, root = tmp_path_factory.mktemp("project"), ROOT
    for package in ("build_scripts", "patcher", "patches"):
        shutil.copytree(root / package, folder / package, ignore=shutil.ignore_patterns("*.pyc"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / file, folder)
    commit(folder)
    return folder


def installed(requirement, folder):
    """What turns a command of ours into one of a new install."""
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, folder], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "-p", folder, requirement], check=True)
    return lambda command: [folder / "bin/apex-build", *command[3:]]


@pytest.mark.exhaustive
def test_selftest_from_a_wheel_and_in_odd_folders_gives_the_same_bytes(fast, project, tmp_path):
    """A second cold build, with another install of the tool, home and TMPDIR."""
    subprocess.run([find_uv_bin(), "build", "-q", "--wheel", "-o", tmp_path, project], check=True)
    tool = installed(next(tmp_path.glob("*.whl")), tmp_path / "tool $x ü")
    (tmp_path / "scratch").mkdir()
    user = User(tmp_path / "a $HOME ü", {"TMPDIR": tmp_path / "scratch"})
    run = user.run("selftest", "--json", *OPTIONS, wrap=tool).succeeded()
    assert run.json["compiled"] == 1 + CXX_UNITS
    assert run.wheel.name == fast[2].wheel.name
    assert run.wheel.read_bytes() == fast[2].wheel.read_bytes()


@pytest.mark.exhaustive
def test_selftest_from_a_git_url(fast, project, tmp_path):
    tool = installed(f"git+{project.as_uri()}", tmp_path / "tool")
    user = with_objects_of(fast[0], tmp_path / "other")
    for cache in ("miss", "hit"):
        run = user.run("selftest", "--json", *OPTIONS, wrap=tool).succeeded()
        assert (run.json["cache"], run.json["compiled"]) == (cache, 0)
        assert run.checks.items() >= PROVEN.items()
        assert "recorded" not in run.stderr


@pytest.mark.exhaustive
def test_objects_serve_another_folder_and_one_more_extension_compiles_only_its_own(fast, tmp_path):
    user, tree = with_objects_of(fast[0], tmp_path / "other"), sample_copy(tmp_path / "tree")
    run = user.build(tree, *OPTIONS, "--ext", "cpp_ext,cuda_ext,xentropy").succeeded()
    assert run.json["compiled"] == 2
    assert "6 of 8 files were compiled before" in run.stderr


@pytest.mark.exhaustive
def test_an_edited_kernel_compiles_one_unit_and_shows_in_the_comparison(fast, tmp_path):
    user, tree = with_objects_of(fast[0], tmp_path / "other"), sample_copy(tmp_path / "tree")
    edit(tree / "csrc/multi_tensor_scale.cu", "*= settings", "+= settings")
    run = user.build(tree, *OPTIONS).succeeded()
    assert run.json["compiled"] == 1
    differences = compare(fast[2].wheel, run.wheel, TARGET)[2]
    assert differences == ["amp_C: sm_90 update(float*, long, Settings)"]
    assert phases_run(run).count("ptxas") == 1  # the other module's PTX is the same


def test_each_module_holds_and_registers_only_its_own_kernels(fast, tmp_path):
    zipfile.ZipFile(fast[2].wheel).extractall(tmp_path)
    adam, norm = (next(tmp_path.glob(f"{name}.*")) for name in ("amp_C", "fused_layer_norm_cuda"))
    assert ["update(" in name for name in kernels(adam)] == [True, True]
    assert ["normalise_rows" in name for name in kernels(norm)] == [True, True]
    assert b"normalise_rows" not in adam.read_bytes()


def test_kernels_read_no_python_header_so_that_they_serve_every_python(fast):
    manifests = [path.read_text() for path in (fast[0].home / "objects").glob("*/*.json")]
    units = (text for text in manifests if '"units/' in text)
    reads = sorted(("cuda_runtime.h" in text, "Python.h" in text) for text in units)
    assert reads == [(False, True)] * CXX_UNITS + [(True, False)] * 2


def test_the_numerics_check_launches_the_right_kernels_on_the_stand_in(fast, tmp_path):
    ours = launches(fast[2].wheel, stand_in(tmp_path, TARGET), TARGET)
    # 33 x 96 values in blocks of 256, for two weights and three steps. Then 33 rows.
    adam = [line for line in ours if line.startswith("update(float*, float const*")]
    assert [line.partition(") ")[2] for line in adam] == ["grid 13,1,1 block 256,1,1 shared 0"] * 6
    (norm,) = (line for line in ours if "normalise_rows<float>" in line)
    assert norm.endswith("grid 1,1,1 block 64,1,1 shared 0")
