"""How many compilers run at once."""

import os

import pytest

from apex_build.builder.jobs import size_jobs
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
