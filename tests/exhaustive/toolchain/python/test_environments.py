import platform

import pytest

from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import managed_environment

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's x86_64 builds")


def environment(**options):
    return managed_environment(Request.parse(options))


@pytest.mark.parametrize("torch", ["2.4", "2.6.0+cu124"])
def test_a_real_torch_is_as_expected(torch, kept_home, log):
    real = environment(torch=torch, python="3.11")
    assert real.provide(offline=False).target == real.predicted_target
