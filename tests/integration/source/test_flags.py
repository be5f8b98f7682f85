import pytest

from apex_build.apex.extensions import require_offered
from apex_build.core.errors import InputError
from apex_build.core.tables import SAMPLE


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
