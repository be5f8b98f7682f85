"""Bad input gets one named error, before anything is compiled."""

import re

import pytest

from support.builds import Environment, files_in, real_target
from support.toolchains import script, write
from support.trees import edit


@pytest.mark.parametrize(
    ("options", "id", "status", "said"),
    [
        (["--ext", "cuda_xt"], "unknown-extension", 2, "Did you mean cuda_ext?"),
        (["--ext", "none,cpp_ext"], "unknown-extension", 2, "alone"),
        (["--ext", "all,typo"], "unknown-extension", 2, "alone"),
        (["--arch", "banana"], "arch-list-invalid", 2, "banana"),
        (["--arch", ""], "arch-list-invalid", 2, "names no architecture"),
        (["--arch", "3.5", "--toolchain", "system"], "arch-unsupported", 3, "3.5"),
        (["--ref", "v1"], "unknown-ref", 2, "needs a git repository"),
        (["--ref=--upload-pack=x"], "unknown-ref", 2, "cannot be a ref"),
        (["--source=--upload-pack=x"], "source-missing", 2, "no folder"),
        (["--source", "~nobody-here/apex"], "source-missing", 2, "no folder"),
        (["--python", "absent"], "python-missing", 2, "absent"),
        (["--python", "true"], "python-unsupported", 2, "not a working Python"),
        (["--patch", "absent.diff"], "patch-invalid", 2, "absent.diff"),
        (["--jobs", "0"], "usage", 2, "1 or more"),
        (["--rebuild", "--cache-only"], "usage", 2, "exclude each other"),
        (["--install", "--torch", "2.6"], "usage", 2, "--install"),
        (["--instal"], "usage", 2, "--instal"),
    ],
)
def test_wrong_options(user, tree, options, id, status, said):
    assert said in user.build(tree, *options).refused(id, status).stderr


def test_an_empty_arch_does_not_matter_without_kernels(user, tree):
    assert (
        user.build(tree, "--arch", "", "--ext", "none", "--dry-run").succeeded().json["arch"] == []
    )


def test_a_mistyped_command(user):
    assert (
        "Did you mean `apex-build verify`?"
        in user.run("verfy", "--json").refused("usage", 2).stderr
    )


def test_a_folder_that_is_not_apex(user, tmp_path):
    user.build(write(tmp_path / "other/setup.py").parent).refused("not-apex", 2)


def test_pypis_apex(user, tmp_path):
    write(tmp_path / "sdist/apex/__init__.py", "from pyramid import config\n")
    user.build(tmp_path / "sdist").refused("wrong-pypi-apex", 2)


def test_an_out_that_cannot_be_written(user, tree, tmp_path):
    user.build(tree, "--out", write(tmp_path / "file") / "dist").refused("out-unwritable", 2)


def test_no_torch(user, tree, tmp_path):
    bare = Environment.bare(tmp_path / "env")
    assert "--torch" in user.build(tree, "--python", bare.folder).refused("torch-missing", 3).stderr


@pytest.mark.parametrize(
    ("version", "hip", "id"), [("2.6.0+cpu", None, "cpu-torch"), ("2.6.0+rocm6.2", "6.2", "rocm")]
)
def test_a_torch_without_cuda(user, tree, tmp_path, version, hip, id):
    other = Environment.with_torch(tmp_path / "env", version, hip=hip)
    user.build(tree, "--python", other.folder).refused(id, 3)


def test_a_syntax_error_leaves_the_tree_as_it_was(user, tree):
    edit(tree / "apex/transformer/__init__.py", "def gather(", "def gather((")
    before = files_in(tree)
    run = user.build(tree, "--ext", "none").refused("syntax-error", 2)
    assert "apex/transformer/__init__.py:" in run.stderr
    assert files_in(tree) == before


def test_a_patch_that_breaks_a_file_is_named_before_compiling(user, tree, tmp_path):
    diff = write(tmp_path / "my.diff", "--- /dev/null\n+++ b/apex/new.py\n@@ -0,0 +1 @@\n+def (\n")
    run = user.build(tree, "--ext", "cpp_ext", "--patch", diff).refused("syntax-error", 2)
    assert "apex/new.py:1" in run.stderr
    assert "my.diff" in run.json["error"]["fix"]
    assert "Compiling" not in run.stderr


@pytest.mark.exhaustive
def test_a_failed_build_does_not_advise_the_build_that_failed(user, tree):
    write(tree / "apex/__init__.py", "__import__('torch._six')\n")
    fix = user.build(tree, "--ext", "none").refused("torch-six", 1).json["error"]["fix"]
    assert "--patch" in fix
    assert "--install" not in fix


def toolkit(folder, major_step, minor_step):
    """Of another release than torch's. Its nvcc only tells its version."""
    major, minor = map(int, real_target().target.cuda.split("."))
    release = f"{major + major_step}.{minor + minor_step}"
    banner = f"Cuda compilation tools, release {release}, V{release}.1"
    script(folder / "bin/nvcc", f'[ "$1" = --version ] && echo "{banner}"')
    for name in (
        "include/cuda_runtime.h",
        "include/crt/host_config.h",
        "bin/nvcc.profile",
        "nvvm/bin/cicc",
    ):
        write(folder / name)
    return "--cuda-home", folder, "--toolchain", "system", "--arch", "9.0"


def test_a_minor_mismatch_names_both_ways_out(user, tree, tmp_path):
    run = user.build(tree, *toolkit(tmp_path / "cuda", 0, 1)).refused("cuda-minor-mismatch", 3)
    assert "--allow-cuda-minor-mismatch" in run.json["error"]["fix"]
    assert re.search("--toolchain|--cuda-home", run.json["error"]["fix"])


def test_a_major_mismatch_is_refused_with_the_flag_too(user, tree, tmp_path):
    options = toolkit(tmp_path / "cuda", -1, 0)
    user.build(tree, *options, "--allow-cuda-minor-mismatch").refused("cuda-major-mismatch", 3)


def test_a_torch_that_crashes_is_not_taken_for_a_faulty_setup_py(user, tree, tmp_path):
    crash = "import os, sys\nif 'setup_driver.py' in ' '.join(sys.orig_argv): os.abort()\n"
    hooks = write(tmp_path / "hooks/sitecustomize.py", crash).parent
    run = user.build(tree, "--ext", "none", env={"PYTHONPATH": hooks}).refused("setup-failed", 1)
    assert "Aborted" in run.json["error"]["cause"]
    assert "import torch" in run.json["error"]["fix"]
