"""How many compilers this machine can run at once."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# For torch's own compiling, which is told a number of jobs. The fast engine measures each step.
BYTES_PER_JOB = 3 * 2**30
_OWN_BYTES = 2**30  # for apex-build itself, and the setup.py that waits with torch imported


@dataclass(frozen=True)
class Jobs:
    count: int
    # The count on an idle machine. Free memory varies from run to run, so only this may decide
    # how files are grouped, or equal builds would give different wheels.
    width: int
    reason: str
    most: int  # the steps that may run at once if memory allows
    memory: int | None  # in bytes, for all steps that run at once


def size_jobs(requested: int | None, root: Path = Path("/")) -> Jobs:
    available = min(_memory_limits(root, "Available"), default=None)
    memory = available and max(available - _OWN_BYTES, 1)
    if given := requested or _number(os.environ.get("MAX_JOBS", "")):
        return Jobs(given, given, "--jobs" if requested else "MAX_JOBS", given, memory)
    cores = min(_core_limits(root))
    enough = cores * BYTES_PER_JOB
    total, free = (min([enough, *_memory_limits(root, kind)]) for kind in ("Total", "Available"))
    reason = f"{cores} usable cores" if free == enough else f"{free / 2**30:.0f} GiB of memory"
    count, width = (max(1, each // BYTES_PER_JOB) for each in (free, total))
    return Jobs(count, width, reason, cores, memory)


def _core_limits(root: Path) -> Iterator[int]:
    affinity = getattr(os, "sched_getaffinity", None)
    yield len(affinity(0)) if affinity else os.cpu_count() or 1
    if allotted := _number(os.environ.get("SLURM_CPUS_PER_TASK", "")):
        yield allotted
    for group in _cgroups(root, "cpu"):
        version_1 = [_read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")]
        quota, period = map(_number, _read(group / "cpu.max").split() or version_1)
        if quota and period:
            yield max(1, quota // period)


def _memory_limits(root: Path, kind: str) -> Iterator[int]:
    if machine := re.search(rf"Mem{kind}:\s+(\d+) kB", _read(root / "proc/meminfo")):
        yield int(machine[1]) * 1024
    if megabytes := _number(os.environ.get("SLURM_MEM_PER_NODE", "")):
        yield megabytes * 2**20
    if per_core := _number(os.environ.get("SLURM_MEM_PER_CPU", "")):
        yield per_core * 2**20 * min(_core_limits(root))
    for group in _cgroups(root, "memory"):
        if limit := _number(_read(group / "memory.max") or _read(group / "memory.limit_in_bytes")):
            yield limit


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, since any of them may hold the limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / p for p in (own, *own.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _number(text: str) -> int | None:
    return int(text) if text.strip().isdecimal() else None
