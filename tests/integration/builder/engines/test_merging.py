"""Merged units against the real preprocessor and compiler, with no torch headers."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_build.builder.engines.fast.flatten import flatten
from apex_build.builder.engines.fast.merge import can_merge, merged_source
from apex_build.builder.engines.fast.units import CompileMode, File, plan_units
from apex_build.builder.recipe import Module
from support.toolchains import write

LINES = [
    "MARK __LINE__ __FILE__ VALUE",
    '#include "once.h"',
    '#include "guarded.h"',
    '#if 0\n#include "once.h"\n#else\nMARK __LINE__\n#endif',
    '/* #include "absent.h"\n#define VALUE 0 */ MARK __LINE__',
    "// a comment \\\n#define VALUE 0",
    'MARK "// no comment /* either" \'"\'',
    'MARK R"x(/* raw */ ")x"',
    "#undef VALUE\n#define VALUE 1 /* and\n */ + \\\n 2",
    "MARK 1'000'000 // it's a number",
    "",
]


def marks(root, path):
    output = subprocess.check_output(["g++", "-E", "-P", "-w", path], cwd=root, text=True)
    return ["".join(line.split()) for line in output.splitlines() if "MARK" in line]


def unit_of(root, *names, builtins=()):
    members = [(f"file{n}", "m", flatten(root, name, [])) for n, name in enumerate(names)]
    write(root / "unit.cpp", merged_source(members, "", frozenset(builtins)))
    return "unit.cpp"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(LINES), max_size=6), min_size=2, max_size=2))
def test_merged_files_are_preprocessed_as_they_are_alone(tmp_path_factory, contents):
    root = tmp_path_factory.mktemp("unit")
    write(root / "src/once.h", "#pragma once\nMARK __FILE__ __LINE__ VALUE")
    write(
        root / "src/guarded.h", '#ifndef G\n#define G\n#include "once.h"\nMARK __LINE__\n#endif\n'
    )
    names = ["src/a.cpp", "src/b.cpp"]
    for name, lines in zip(names, contents, strict=True):
        write(root / name, "\n".join(lines) + "\n")
    assert marks(root, unit_of(root, *names)) == [m for name in names for m in marks(root, name)]


@pytest.mark.parametrize(("builtins", "result"), [(["floor"], "1"), ([], "9")])
def test_a_files_overload_does_not_hide_the_global_ones(tmp_path, builtins, result):
    code = """#include <math.h>
#include <stdio.h>
int floor(char) { return 9; }
extern "C" int run() { return printf("%d", int(floor(1.5))); }
"""
    write(tmp_path / "src/a.cpp", code)
    write(tmp_path / "main.cpp", 'extern "C" int run();\nint main() { run(); }\n')
    unit = unit_of(tmp_path, "src/a.cpp", builtins=builtins)
    subprocess.run(["g++", "-w", unit, "main.cpp"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["./a.out"], cwd=tmp_path, text=True) == result


@pytest.mark.parametrize(
    ("code", "mergeable"),
    [
        ("namespace at { namespace native { int f(); } }", False),
        ("using namespace std;", False),
        ("#define NDEBUG", False),
        ('#if __has_include("beside.h")\n#endif', False),
        ("#include <limits.h>\n#ifndef PATH_MAX\n#define PATH_MAX 1\n#endif", False),
        ("#if !defined(SQUARE)\n#define SQUARE(x) x * x\n#endif", False),
        ("#ifndef TORCH_CHECK\n#define TORCH_CHECK AT_CHECK\n#endif", True),
        ("#ifndef GUARD_H\n#define GUARD_H\nint f();\n#endif", True),
        ("#undef __CUDA_NO_HALF_OPERATORS__", False),
        ("void f() { using namespace at; }", True),
        ("namespace attention { int f(); }", True),
        ('// namespace std {\nauto text = "using namespace std;";', True),
    ],
)
def test_which_files_stay_alone(tmp_path, code, mergeable):
    write(tmp_path / "src/a.cu", code)
    assert can_merge(flatten(tmp_path, "src/a.cu", [])) is mergeable


def files_of(root, name, extension, count, *flags):
    module = Module(name, extension, (), (), (), (), (), nvcc_flags=flags)
    paths = [f"src/{name}{number}.cu" for number in range(count)]
    for path in paths:
        write(root / path, "#include <ATen/ATen.h>\n")
    return [File(module, path, flatten(root, path, [])) for path in paths]


@pytest.mark.parametrize(("width", "sizes"), [(2, [8, 2, 1]), (4, [3, 3, 2, 2, 1]), (64, [1] * 11)])
def test_units_are_shared_by_flags_and_split_for_the_cores(tmp_path, width, sizes):
    files = [
        *files_of(tmp_path, "a", "cuda_ext", 5, "-O3"),
        *files_of(tmp_path, "b", "cuda_ext", 3, "-O3"),
        *files_of(tmp_path, "c", "cuda_ext", 2, "-O3", "--use_fast_math"),
        *files_of(tmp_path, "d", "xentropy", 1, "-O3"),
    ]
    units = plan_units(files, dict.fromkeys(files, CompileMode.MERGED), width)
    assert [len(unit.files) for unit in units] == sizes
