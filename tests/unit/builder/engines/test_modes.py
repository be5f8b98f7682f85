"""Which file gets which mode, and why."""

import pytest

from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.analysis.header_checks import needs_arch_list
from apex_build.builder.engines.fast.analysis.header_index import read_header_index
from apex_build.builder.engines.fast.analysis.modes import plan_modes
from apex_build.builder.engines.fast.units import CompileMode, SourceFile, Unit
from apex_build.builder.includes import Includes
from apex_build.builder.recipe import Module
from support.toolchains import write

JOINED, ALONE, PLAIN = CompileMode
MODULE = Module("m", "cpp_ext", (), (), (), (), ())


def source(text="", includes="ATen/ATen.h"):
    return SourceFile(MODULE, "src/a.cpp", Includes({"src/a.cpp": text}, {includes: None}))


def plan_for(root, code, header=""):
    """Plan a file that has this code after it includes lib.h."""
    (root / "lib.h").write_text(header)
    index = read_header_index(f'# 1 "lib.h" 1\n{header}\n', "main.cpp", root, str)
    file, passes = source(code), [Expansion(0, index, code, code)]
    return file, plan_modes([file], {file: passes}, 1, root)


@pytest.mark.parametrize(
    ("code", "mode", "reason"),
    [
        ("int f() { return 1; }", JOINED, ""),
        ("struct S { virtual int f(); };", ALONE, "it uses virtual"),
        ("int f() { return __COUNTER__; }", PLAIN, "a.cpp uses __COUNTER__"),
    ],
)
def test_a_file_gets_the_quickest_mode_that_no_check_objects_to(tmp_path, code, mode, reason):
    file, plan = plan_for(tmp_path, code)
    assert (plan.choices, plan.joinable) == ({file: (mode, reason)}, [file] * (mode is JOINED))


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (source(includes="vector"), "none of torch's headers"),
        (source(" " * 4_000_001), "over 4 MB"),
        (source(), "could not be preprocessed"),
    ],
)
def test_a_file_that_was_not_preprocessed_goes_the_plain_way(tmp_path, file, reason):
    choice = plan_modes([file], {}, 1, tmp_path).choices[file]
    assert choice.mode is PLAIN and reason in choice.reason


@pytest.mark.parametrize(
    ("header", "code", "user"),
    [
        (
            "namespace n { bool is_aligned(int); auto f(auto t) { return is_aligned(t); } }",
            "template <class T> bool is_aligned(T* p) { return p; }",
            "lib.h may call",
        ),
        (
            "struct float4 {}; template <class T> bool f(T t) { return is_aligned(t); }",
            "bool is_aligned(float4 v) { return true; }",
            "lib.h may call",
        ),
        (
            "struct float4 {};",
            "template <class T> bool f(T t) { return is_aligned(t); } bool is_aligned(float4 v);",
            "an earlier template calls",
        ),
    ],
)
def test_the_reason_names_the_earlier_code_that_may_call_a_function(tmp_path, header, code, user):
    file, plan = plan_for(tmp_path, code, header)
    reason = f"{user} is_aligned, so joining could change which one is called"
    assert plan.choices[file] == (ALONE, reason)


def test_a_librarys_function_of_the_same_name_is_no_conflict(tmp_path):
    header = """namespace n {
    inline bool is_aligned(int i) { return ::n::is_aligned(i, "is_aligned(i)"); }
    }"""
    file, plan = plan_for(tmp_path, "template <class T> bool is_aligned(T* p);", header)
    assert plan.choices[file].mode is JOINED


POLICY = "template <class T> struct Policy { int f() { return g<__CUDA_ARCH_LIST__>(); } };"


@pytest.mark.parametrize(
    ("headers", "code", "needs"),
    [
        ([POLICY, "int unrelated;"], "int f();", False),
        ([POLICY], "Policy<int> policy;", True),
        ([f"{POLICY} using Other = Policy<int>;"], "Other other;", True),
        ([POLICY, "inline int sort() { return Policy<int>().f(); }"], "int n = sort();", True),
        (["static int archs = note({__CUDA_ARCH_LIST__});"], "int f();", True),
        (["template <> int size<int>() { return __CUDA_ARCH_LIST__; }"], "int f();", True),
    ],
)
def test_the_list_of_architectures_counts_where_code_can_reach_it(tmp_path, headers, code, needs):
    paths = [write(tmp_path / f"{number}.h", text) for number, text in enumerate(headers)]
    output = "".join(f'# 1 "{path.name}" 1\n{path.read_text()}\n' for path in paths)
    index = read_header_index(output, "main.cpp", tmp_path, str)
    assert needs_arch_list([Expansion(0, index, code, code)], tmp_path) == needs


def test_folders_are_named_as_in_the_keys_of_objects_v1():
    folders = [Unit((source(),), mode).folder.partition("-")[0] for mode in CompileMode]
    assert folders == ["units/merged", "units/slim", "units/plain"]
