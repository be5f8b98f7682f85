"""The small decisions of single steps."""

import ast
import os
import zipfile

import pytest

from apex_build.apex.extensions import parse_extensions
from apex_build.apex.profile import APEX
from apex_build.builder.jobs import size_jobs
from apex_build.builder.verification.unpacked import unpack
from apex_build.builder.wheel_writer import pack
from apex_build.core import home
from support.toolchains import write

GIB = 2**30


@pytest.mark.parametrize(
    ("files", "variables", "count"),
    [
        ({}, {}, 64),
        ({"proc/meminfo": f"MemAvailable: {12 * 2**20} kB"}, {}, 4),
        ({"sys/fs/cgroup/job/cpu.max": "250000 100000"}, {}, 2),
        ({"sys/fs/cgroup/job/step/cpu.max": "max 100000"}, {}, 64),
        ({"sys/fs/cgroup/job/step/memory.max": str(GIB)}, {}, 1),
        ({"sys/fs/cgroup/memory/old/memory.limit_in_bytes": str(9 * GIB)}, {}, 3),
        ({}, {"SLURM_CPUS_PER_TASK": "8"}, 8),
        ({}, {"SLURM_CPUS_PER_TASK": "8", "SLURM_MEM_PER_CPU": "1536"}, 4),
        ({}, {"SLURM_CPUS_PER_TASK": "8", "MAX_JOBS": "20"}, 20),
    ],
)
def test_jobs_fit_the_machine(tmp_path, monkeypatch, files, variables, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(os, "environ", variables)
    for name, text in {"proc/self/cgroup": "0::/job/step\n4:memory:/old\n", **files}.items():
        write(tmp_path / name, text)
    assert size_jobs(None, tmp_path).count == count


def test_files_are_grouped_by_the_memory_there_is_and_not_by_what_is_free(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(os, "environ", {})
    write(tmp_path / "proc/meminfo", f"MemTotal: {16 * 2**20} kB\nMemAvailable: {7 * 2**20} kB")
    jobs = size_jobs(None, tmp_path)
    assert (jobs.count, jobs.width) == (2, 5)


def test_extensions_are_taken_in_apexs_own_spellings():
    assert parse_extensions("--cuda_ext APEX_CPP_EXT;cuda-ext") == ("cpp_ext", "cuda_ext")


@pytest.mark.parametrize(
    ("init", "position"),
    [
        (b"", 0),
        (b"\xef\xbb\xbfimport amp_C\r\n", 0),
        (b'"""Text."""\nfrom __future__ import annotations\nimport amp_C', 2),
        (b"# coding: latin-1\n'\xe9'", 1),
        (b"@staticmethod\ndef first(): pass\n", 0),
    ],
)
def test_the_torch_check_is_the_first_thing_that_apex_runs(compiled, tmp_path, init, position):
    record = unpack(compiled.run.wheel, tmp_path / "unpacked").record
    write(tmp_path / "built/apex/__init__.py").write_bytes(init)
    wheel = pack(APEX, tmp_path / "built", tmp_path, record, version="0.1", requires=[])
    code = zipfile.ZipFile(wheel).read("apex/__init__.py")
    compile(code, "__init__.py", "exec")
    assert ast.unparse(ast.parse(code).body[position]) == "from . import _built_for"


def test_a_folder_that_was_left_half_filled_is_started_afresh(tmp_path):
    leftover = write(tmp_path / "item/half")
    for name in ("first", "second"):
        home.fill_once(tmp_path / "item", lambda folder, name=name: write(folder / name))
    assert not leftover.exists()
    assert [path.name for path in (tmp_path / "item").glob("[!.]*")] == ["first"]


def test_an_item_is_not_removed_while_it_is_filled(tmp_path):
    item = home.Item("sources", write(tmp_path / "item/file").parent, 0, 0)
    with home.locked(item.path):
        assert not home.remove(item)
    assert home.remove(item) and not item.path.exists()


def test_removing_objects_leaves_nothing_behind(tmp_path):
    assert home.remove(home.Item("objects", write(tmp_path / "objects/one.o"), 0, 0))
    assert not list((tmp_path / "objects").iterdir())
