import pytest

from apex_build.core.errors import InputError
from apex_build.core.tables import SAMPLE
from apex_build.packages.apex.extensions import require_offered, with_dependencies
from support.apex_trees import apex_tree

OFFERED = {
    "cuda_ext": "amp_C",
    "distributed_lamb": "distributed_lamb_cuda",
    "deprecated_fused_adam": "fused_adam_cuda",
    "fast_bottleneck": "fast_bottleneck",
    "peer_memory": "peer_memory_cuda",
}
LAMB = "apex/contrib/optimizers/distributed_fused_lamb.py"


@pytest.mark.parametrize(
    ("code", "added"),
    [
        ("import amp_C", ["cuda_ext"]),
        (b"\xef\xbb\xbfimport amp_C\r\n", ["cuda_ext"]),
        ("from amp_C import scale", ["cuda_ext"]),
        (
            "def late():\n    k = importlib.import_module('fused_adam_cuda')",
            ["deprecated_fused_adam"],
        ),
        ("try:\n    x = 1\nexcept OSError:\n    pass\nimport amp_C", ["cuda_ext"]),
        ("try:\n    # faster\n\n    import fused_adam_cuda\nexcept ImportError:\n    pass", []),
        ("# import amp_C\n# importlib.import_module('amp_C')", []),
        ("import distributed_lamb_cuda\nimport amp_C_like", []),
        ("import nccl_p2p_cuda", []),
    ],
)
def test_only_what_this_tree_loads_and_offers(tmp_path, code, added):
    tree = apex_tree(tmp_path / "tree", OFFERED, {LAMB: code})
    assert list(with_dependencies(["distributed_lamb"], tree)) == added


def test_dependencies_bring_their_own(tmp_path):
    files = {
        "apex/contrib/bottleneck/halo.py": "import peer_memory_cuda as peers",
        "apex/contrib/peer_memory/pool.py": "import amp_C, fast_bottleneck",
    }
    added = with_dependencies(["fast_bottleneck"], apex_tree(tmp_path / "tree", OFFERED, files))
    assert list(added) == ["peer_memory", "cuda_ext"]
    assert "apex/contrib/bottleneck/halo.py loads peer_memory_cuda" in added["peer_memory"]


def test_nothing_is_added_twice_or_for_the_core(tmp_path):
    files = {LAMB: "import amp_C", "apex/optimizers/adam.py": "import fused_adam_cuda"}
    asked = ["cuda_ext", "distributed_lamb", "all"]
    assert with_dependencies(asked, apex_tree(tmp_path / "tree", OFFERED, files)) == {}


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("xentrpy", "Did you mean xentropy?"),
        ("cuda", "Did you mean cuda_ext?"),
        ("amp_c", "The module amp_C comes from --ext cuda_ext."),
        ("c", "The module apex_C comes from --ext cpp_ext."),
        ("fused_layer_norm_cuda", "The module fused_layer_norm_cuda comes from --ext cuda_ext."),
        ("fused_layer_norm", "The module fused_layer_norm_cuda comes from --ext cuda_ext."),
        ("optimizers", "apex.optimizers is a Python package that every wheel has: give --ext cuda"),
        ("fmha", "Another revision has fmha: give --ref 25.09."),
        ("fmhalib", "fmhalib is in another revision: give --ref 25.09 --ext fmha."),
        ("amp", "apex.amp is in another revision: give --ref 25.04 --ext cuda_ext."),
        ("apex.amp", "apex.amp is in another revision"),
        ("zzz", "--ext takes all, none"),
    ],
)
def test_what_is_not_offered_gets_the_way_to_it(typed, advice):
    with pytest.raises(InputError) as refusal:
        require_offered([typed], SAMPLE)
    assert refusal.value.finding.fix.startswith(advice)
