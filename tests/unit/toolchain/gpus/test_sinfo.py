import pytest

from apex_build.toolchain.gpus import sinfo


@pytest.mark.parametrize(
    ("gres", "types"),
    [
        ("gpu:A100:8(S:0-1)", ("A100",)),
        ("gpu:a40:2(S:0,2),gpu:t4:1(S:1),shard:a40:8(S:0,2)", ("a40", "t4")),
        ("gpu:8(S:0-1)", ("",)),
        ("gpu:3090:4", ("3090",)),
        ("gpu:no_consume:1", ("",)),
        ("gpu:0,mps:100", ()),
        ("(null)", ()),
    ],
)
def test_gres_forms_that_need_real_hardware(gres, types):
    assert sinfo._node_group("gpu*", gres, "(null)").gpu_types == types
