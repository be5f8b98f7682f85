"""As the integration test of this name, with programs that need nvcc or all of torch's headers."""

from pathlib import Path

import pytest
from same_kernels import compare

from support.differential import build_and_run, check, read_programs
from support.runs import TARGET

PROGRAMS = read_programs(Path(__file__).with_name("programs"))


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    engines = ("fast", "reference")
    return [build_and_run(tmp_path_factory.mktemp(name), PROGRAMS, name) for name in engines]


@pytest.mark.parametrize("program", PROGRAMS, ids=str)
def test_both_engines_give_the_right_value(builds, program):
    check(program, *builds)


def test_both_engines_give_the_same_kernels(builds):
    kernels, _, differences = compare(builds[1][0].wheel, builds[0][0].wheel, TARGET)
    assert kernels > 0
    assert differences == []
