"""Which includes the compiler is sure to meet."""

import pytest

from apex_build.builder.includes import PROBE, include_scanner, without_probe_aliases
from support.toolchains import write


@pytest.mark.parametrize(
    ("before", "is_certain"),
    [
        ("// a note\n/* and a\nlicence */", True),
        ("#ifndef A_H\n#define A_H", True),
        ("#ifndef USE\n#define USE 0\n#elif USE", False),
        ("#ifndef A_H\n#define A_H\n#else", False),
        ("#ifdef USE", False),
        ("int x; /* not", False),
    ],
)
def test_an_include_is_certain_only_before_any_condition(before, is_certain, tmp_path):
    write(tmp_path / "src/a.cpp", '#include "a.h"\n')
    write(tmp_path / "src/a.h", f"{before}\n#include <mkl.h>\n")
    found = include_scanner(tmp_path, [])("src/a.cpp")
    assert ([*found.libraries], found.certain) == (["mkl.h"], {"mkl.h"} if is_certain else set())


@pytest.mark.parametrize(
    ("code", "asked"),
    [
        (b"#  define A_HAS_INCLUDE(x) __has_include(x)\r\n#if A_HAS_INCLUDE(<a.h>)", [b"a.h"]),
        (b'#define A_HAS_INCLUDE(x) 0\n#if A_HAS_INCLUDE ("a.h")', [b"a.h"]),
        (b"#if A_HAS_INCLUDE(NAME)", [b""]),
        (b"#define ASK(x) __has_include(x)", [b""]),
        (b"#define A_HAS_INCLUDE(x) __has_include(x) || B(x)", [b"", b""]),
    ],
)
def test_a_probe_through_a_macro_is_named_or_else_counts_as_unknown(code, asked):
    assert PROBE.findall(without_probe_aliases(code)) == asked
