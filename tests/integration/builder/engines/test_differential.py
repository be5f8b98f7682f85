"""The fast engine gives what separate compilation gives. support/differential.py has the method."""

from pathlib import Path

import pytest

from support.differential import build_and_run, check, read_programs

PROGRAMS = read_programs(Path(__file__).with_name("programs"))


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    engines = ("fast", "reference")
    return [build_and_run(tmp_path_factory.mktemp(name), PROGRAMS, name) for name in engines]


@pytest.mark.parametrize("program", PROGRAMS, ids=str)
def test_both_engines_give_the_right_value(builds, program):
    check(program, *builds)


@pytest.mark.parametrize(
    "line",
    [
        "csrc/open_pack/a.cpp is compiled the plain way: it has #pragma pack(1)",
        "csrc/overload_of_global/a.cpp is compiled alone: a library declares floor too",
        "because: it needs the typeinfo name for Oops",
    ],
)
def test_verbose_says_why_a_file_went_the_slow_way(builds, line):
    assert line in builds[0][0].stderr
