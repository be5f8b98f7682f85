"""The table of options, and all that is made from it."""

import inspect
from pathlib import Path

from packaging.version import Version

import apex_build
from apex_build.core.arch import Arch
from apex_build.packages.extensions import parse_extensions
from apex_build.pipeline.options import OPTIONS, Request


def test_extensions_are_taken_in_apexs_own_spellings():
    assert parse_extensions("--cuda_ext APEX_CPP_EXT;cuda-ext") == ("cpp_ext", "cuda_ext")


def test_the_api_has_a_keyword_for_each_option_with_the_same_default():
    parameters = inspect.signature(apex_build.build).parameters
    assert list(parameters.keys() - OPTIONS.keys()) == ["on_event"]
    defaults = {name: parameters[name].default for name in OPTIONS}
    assert Request.parse(defaults) == Request()


def test_values_are_typed_whether_they_come_as_text_or_as_lists():
    typed = Request(
        arch=(Arch(8, 0), Arch(9, 0)),
        ext=("cpp_ext", "xentropy"),
        torch=Version("2.6"),
        patches=(Path("a.diff"),),
    )
    as_text = {"arch": "A100;9.0", "ext": "xentropy,cpp_ext", "patches": "a.diff"}
    as_lists = {"arch": ["9.0", "80"], "ext": ["cpp_ext", "xentropy"], "patches": [Path("a.diff")]}
    assert [Request.parse({"torch": "2.6", **given}) for given in (as_text, as_lists)] == [
        typed
    ] * 2
