"""Both engines on every program, also those that need nvcc or torch's large headers."""

import pytest
from same_kernels import compare

from support.differential import build_and_run, check, read_programs
from support.runs import TARGET

LIGHT, HEAVY = read_programs("integration"), read_programs("exhaustive")


@pytest.fixture(scope="module")
def light_reference(tmp_path_factory):
    return build_and_run(tmp_path_factory.mktemp("light"), LIGHT, "reference")


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    return {e: build_and_run(tmp_path_factory.mktemp(e), HEAVY, e) for e in ("fast", "reference")}


@pytest.mark.parametrize("program", LIGHT, ids=str)
def test_separate_compilation_gives_the_value_that_is_written_down(light_reference, program):
    check(program, *light_reference)


@pytest.mark.parametrize("engine", ["fast", "reference"])
@pytest.mark.parametrize("program", HEAVY, ids=str)
def test_both_engines_give_the_right_value(heavy, program, engine):
    check(program, *heavy[engine])


def test_both_engines_give_the_same_kernels(heavy):
    kernels, _, differences = compare(heavy["reference"][0].wheel, heavy["fast"][0].wheel, TARGET)
    assert kernels > 0
    assert differences == []
