"""The fast engine gives what separate compilation gives. support/differential.py has the method.

The exhaustive tier also builds these programs with the reference engine, to prove their values.
"""

import pytest

from support.differential import build_and_run, check, read_programs

PROGRAMS = read_programs("integration")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_and_run(tmp_path_factory.mktemp("programs"), PROGRAMS, "fast")


@pytest.mark.parametrize("program", PROGRAMS, ids=str)
def test_the_fast_engine_gives_the_right_value(built, program):
    check(program, *built)


@pytest.mark.parametrize(
    "line",
    [
        "csrc/open_pack/a.cpp is compiled the plain way: it has #pragma pack(1)",
        "csrc/overload_of_global/a.cpp is compiled alone: a library declares floor too",
        "because: it needs the typeinfo",
    ],
)
def test_verbose_says_why_a_file_went_the_slow_way(built, line):
    assert line in built[0].stderr
