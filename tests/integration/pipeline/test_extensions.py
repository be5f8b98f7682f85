"""What is built, and what is said, when the target cannot have all that is asked for."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from apex_build.apex.revisions.history import candidates
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution
from apex_build.core.spec import Revision
from apex_build.core.target import Target
from apex_build.pipeline.preflight import check_revision
from apex_build.source.locate import Checkout, Source
from support.builds import Environment
from support.toolchains import write

OPTIONAL = "try:\n    import amp_C\nexcept ImportError:\n    pass\nimport apex_C\n"


@pytest.fixture
def cpu_torch(tmp_path):
    return "--python", Environment.with_torch(tmp_path / "env", "2.6.0+cpu").folder, "--dry-run"


def test_all_on_a_cpu_torch_is_what_needs_no_cuda(user, tree, cpu_torch):
    run = user.build(tree, *cpu_torch, "--ext", "all").succeeded()
    assert run.json["ext"] == ["cpp_ext"]
    assert run.json["left_out"].keys() == {"cuda_ext", "xentropy"}


def test_an_optional_import_of_kernels_is_left_unmet_on_a_cpu_torch(
    user, tree, tmp_path, cpu_torch
):
    run = user.build(tree, *cpu_torch, "--for", write(tmp_path / "a.py", OPTIONAL)).succeeded()
    assert run.json["ext"] == ["cpp_ext"]
    assert "Not built, as this torch has no CUDA: cuda_ext" in run.stderr


def test_a_required_one_is_refused_with_a_way_out_that_works(user, tree, tmp_path, cpu_torch):
    options = (*cpu_torch, "--for", write(tmp_path / "a.py", "import amp_C\n"))
    assert "--ext cpp_ext" in user.build(tree, *options).refused("cpu-torch", 3).stderr
    assert user.build(tree, *options, "--ext", "cpp_ext").succeeded().json["ext"] == ["cpp_ext"]


def test_ext_none_overrules_a_projects_imports(user, tree, tmp_path):
    options = ("--for", write(tmp_path / "a.py", OPTIONAL), "--ext", "none", "--dry-run")
    run = user.build(tree, *options).succeeded()
    assert run.json["ext"] == []
    assert "Not built, as --ext is none: cpp_ext" in run.stderr


def test_a_ref_that_cannot_work_is_refused_and_a_working_tree_gets_a_warning():
    def judge(ref, notify):
        revision = Revision("digest", "folder", ref, candidates()[0].commit)
        target = Target("3.10", "cp310", "linux_x86_64", "2.4.1+cu121", "12.1", False)
        spec = SimpleNamespace(revision=revision, target=target, extensions=("cuda_ext",))
        source = Source(revision, lambda: Checkout(revision, Path()))
        check_revision(SimpleNamespace(spec=spec, patches=(), source=source), notify)

    events = []
    judge(None, events.append)
    (warning,) = events
    assert isinstance(warning, Caution)
    assert "needs torch 2.6" in warning.text
    assert "--ref 25.09" in warning.text
    with pytest.raises(UnsupportedError, match=r"needs torch 2\.6"):
        judge("master", events.append)
