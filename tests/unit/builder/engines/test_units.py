"""Grouping files into units."""

import pytest

from apex_build.builder.engines.fast.units import (
    CompileMode,
    SourceFile,
    find_pch_groups,
    plan_units,
)
from apex_build.builder.includes import Includes
from apex_build.builder.recipe import Module


def files_of(name, extension, count, *flags, suffix="cu"):
    module = Module(name, extension, (), (), (), (), (), nvcc_flags=flags)
    paths = [f"src/{name}{number}.{suffix}" for number in range(count)]
    return [SourceFile(module, path, Includes({path: ""}, {"ATen/ATen.h": None})) for path in paths]


@pytest.mark.parametrize(("width", "sizes"), [(2, [8, 2, 1]), (4, [4, 4, 2, 1]), (64, [1] * 11)])
def test_units_are_shared_by_flags_and_split_for_the_cores(width, sizes):
    files = [
        *files_of("a", "cuda_ext", 5, "-O3"),
        *files_of("b", "cuda_ext", 3, "-O3"),
        *files_of("c", "cuda_ext", 2, "-O3", "--use_fast_math"),
        *files_of("d", "xentropy", 1, "-O3"),
    ]
    units = plan_units(files, dict.fromkeys(files, CompileMode.JOINED), width)
    assert [len(unit.files) for unit in units] == sizes


def test_a_cpp_unit_does_not_leave_all_kernels_to_one_core():
    files = [*files_of("a", "cuda_ext", 9), *files_of("a", "cuda_ext", 3, suffix="cpp")]
    units = plan_units(files, dict.fromkeys(files, CompileMode.JOINED), 2)
    assert [len(unit.files) for unit in units if unit.is_cuda] == [5, 4]


def test_a_file_that_falls_back_changes_no_other_unit():
    files = files_of("a", "cuda_ext", 6)
    modes = dict.fromkeys(files, CompileMode.JOINED)
    before = set(plan_units(files, modes, 2))
    after = set(plan_units(files, {**modes, files[0]: CompileMode.PLAIN}, 2))
    assert [unit.files for unit in before & after] == [tuple(files[3:])]


def test_files_whose_flags_differ_only_for_the_device_share_the_host_side():
    exact, fast = files_of("a", "cuda_ext", 2), files_of("b", "cuda_ext", 1, "--use_fast_math")
    files = [exact[0], *fast, exact[1]]
    (unit,) = plan_units(files, dict.fromkeys(files, CompileMode.JOINED), 1, lambda file: "same")
    assert unit.parts == [tuple(exact), tuple(fast)]


@pytest.mark.parametrize(("width", "sharing"), [(1, {"a": 7, "b": 4}), (2, {"a": 7}), (3, {})])
def test_a_header_is_precompiled_for_more_than_three_files_a_core(width, sharing):
    files = [
        *files_of("a", "cuda_ext", 7, suffix="cpp"),
        *files_of("b", "cuda_ext", 4, suffix="cpp"),
        *files_of("kernels", "cuda_ext", 20),
    ]
    groups = find_pch_groups(files, width, headers=lambda file: file.module.name)
    assert {file.module.name: len(group) for file, group in groups.items()} == sharing


def test_a_file_that_goes_the_plain_way_leaves_its_groups_header_as_it_is():
    files = files_of("a", "cpp_ext", 4, suffix="cpp")
    groups = find_pch_groups(files, 1, headers=lambda file: "")
    modes = {**dict.fromkeys(files, CompileMode.ALONE), files[0]: CompileMode.PLAIN}
    units = plan_units([], modes, 1, pch_groups=groups)
    assert [unit.pch_group for unit in units] == [(), *[tuple(files)] * 3]
