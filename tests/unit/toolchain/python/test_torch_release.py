import platform
import sys

import pytest

from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import managed_environment
from apex_build.toolchain.python.torch_release import own_python

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's x86_64 builds")


def environment(**options):
    return managed_environment(Request.parse(options))


@pytest.mark.parametrize(
    ("options", "torch", "cuda", "cxx11_abi"),
    [
        ({"torch": "2.4"}, "2.4.1+cu121", "12.1", False),
        ({"torch": "2.6.0"}, "2.6.0+cu124", "12.4", False),
        ({"torch": "2.6.0+cu126"}, "2.6.0+cu126", "12.6", True),
        ({"torch": "2.7.0", "torch_index": "file:///whl/cu118/"}, "2.7.0+cu118", "11.8", True),
    ],
)
def test_expected_target(options, torch, cuda, cxx11_abi):
    target = environment(python="3.12", **options).predicted_target
    assert (target.torch, target.cuda, target.cxx11_abi) == (torch, cuda, cxx11_abi)
    assert (target.python, target.abi) == ("3.12", "cp312")


@pytest.mark.parametrize(
    "options",
    [
        {"torch": "9.9"},
        {"torch": "1.4.0"},
        {"torch": "2.6.0+cpu"},
        {"torch": "2.9.0.dev20250801+cu128"},
        {"torch": "2.6.0", "torch_index": "file:///site/simple"},
    ],
)
def test_no_target_is_guessed(options):
    assert environment(**options).predicted_target is None


def test_a_named_interpreter_is_asked_for_its_version():
    named = environment(torch="2.6.0", python=sys.executable)
    assert named.predicted_target.python == own_python()


def test_only_another_variant_than_pypis_needs_pytorchs_index():
    assert environment(torch="2.6.0+cu124").torch.index is None
    assert environment(torch="2.6.0+cu118").torch.index.endswith("/whl/cu118")
