import pytest

from apex_build.core.errors import InputError
from apex_build.packages.apex.needed_extensions import extensions_for
from apex_build.packages.apex.wanted import WANTED
from apex_build.project.scanner import scan
from support.apex_trees import apex_tree, write_files


@pytest.fixture
def select(tmp_path):
    offered = {"cpp_ext": "apex_C", "cuda_ext": "amp_C", "xentropy": "xentropy_cuda"}
    files = {
        "apex/__init__.py": "from . import optimizers\n# amp is gone\nNAMES = ['transformer']",
        "apex/amp/__pycache__/left_over.pyc": "",
        "apex/optimizers/__init__.py": "from .adam import FusedAdam",
        "apex/optimizers/adam.py": "class FusedAdam: ...",
        "apex/contrib/xentropy/__init__.py": "from .loss import *",
    }
    tree = apex_tree(tmp_path / "tree", offered, files)
    return lambda code: extensions_for(
        scan(WANTED, write_files(tmp_path / "project", {"train.py": code})), tree
    )


@pytest.mark.parametrize(
    ("code", "extensions"),
    [
        ("from apex.optimizers import FusedAdam", ("cuda_ext",)),
        ("from apex.optimizers.adam import FusedAdam", ("cuda_ext",)),
        ("from apex.contrib.xentropy import Loss", ("xentropy",)),
        ("import apex_C, xentropy_cuda", ("cpp_ext", "xentropy")),
        ("import apex", ("cpp_ext", "cuda_ext")),
    ],
)
def test_imports_choose_extensions(select, code, extensions):
    assert select(code).extensions == extensions


def test_a_package_that_is_there_but_cannot_be_imported(tmp_path):
    tree = apex_tree(tmp_path / "tree", {}, {"apex/RNN/__init__.py": "LSTM = 1"})
    needs = scan(
        WANTED, write_files(tmp_path / "project", {"train.py": "from apex.RNN import LSTM"})
    )
    (warning,) = extensions_for(needs, tree).flawed
    assert warning.startswith("apex.RNN.LSTM (train.py:1) is not expected to work")


def test_each_choice_and_each_unmet_import_is_explained(select):
    selection = select(
        """\
        try:
            import amp_C, xentropy_cuda
            from apex import amp
            import fmhalib
        except ImportError:
            pass
        from apex.optimizers import FusedAdam
        """
    )
    assert selection.reasons == (
        "cuda_ext: for apex.optimizers.FusedAdam (train.py:7) and 1 more",
        "xentropy: for the optional xentropy_cuda (train.py:2)",
    )
    assert selection.unmet_optional == (
        "the optional apex.amp (train.py:3): this apex has no apex.amp; --ref 25.04 has",
        "the optional fmhalib (train.py:4): this apex has no fmhalib; --ref 25.09 has",
    )


@pytest.mark.parametrize(
    ("code", "id", "fix"),
    [
        ("from apex import amp", "amp-removed", "--ref 25.04"),
        ("from apex.parallel.LARC import LARC", "amp-removed", "--ref 25.04"),
        ("import apex.transformer", "transformer-removed", "--ref 25.09"),
        ("import apex.transformer, apex.amp", "transformer-removed", "--ref 25.04"),
        ("import fast_multihead_attn", "apex-api-changed", "--ref 25.09"),
        ("from apex.optimizers import FP16_Optimizer", "apex-api-changed", "was written for"),
        ("from apex.optimizers.adam import FusedLion", "apex-api-changed", "was written for"),
    ],
)
def test_a_required_import_that_the_tree_lacks(select, code, id, fix):
    with pytest.raises(InputError, match=r"train\.py:1") as refusal:
        select(code)
    assert refusal.value.finding.id == id
    assert fix in refusal.value.finding.fix
