"""A dry run's rough time and memory: from earlier builds in the cache, or else from the files."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from apex_build.builder.costs import Costs
from apex_build.builder.jobs import BYTES_PER_JOB, Jobs, size_jobs
from apex_build.cache.objects import Objects
from apex_build.core.text import roughly
from apex_build.packages.package import NOT_ITS_CODE
from apex_build.pipeline.options import Request
from apex_build.pipeline.prepare import own_files
from apex_build.pipeline.resolve import Resolved

_ARCHS_OF_TORCH = 6
_WORTH_SHARDS = 1800
# For one .cu file: seconds for the host, seconds for each architecture, and bytes. These are of
# apex and mmcv; of mamba-ssm, whose few files instantiate many templates; and of flash-attn.
_LIGHT, _TEMPLATES, _CUTLASS = (5, 7, 15 * 10**8), (20, 90, 3 * 10**9), (40, 200, 7 * 10**9)
_SMALL_FILE = 1000  # bytes: such a file only instantiates what a header defines


class Estimate(NamedTuple):
    seconds: int
    peak_bytes: int  # of the largest step
    basis: str

    def lines(self) -> list[str]:
        found = [
            f"memory: up to about {self.peak_bytes / 1e9:.1f} GB for each job",
            f"time: {roughly(self.seconds)}, plus downloads; {self.basis}",
        ]
        shards = "Several machines can share it: --executor slurm --shards N, or --shard I/N."
        return found + [shards] * (self.seconds > _WORTH_SHARDS)


def estimate(
    request: Request, resolved: Resolved, objects: Objects, extensions: Sequence[str], archs: int
) -> Estimate:
    """Estimate a build with no stored objects, downloads aside. 0 `archs` are all of torch's."""
    package, jobs = request.package, size_jobs(request.jobs)
    archs = archs or _ARCHS_OF_TORCH
    if request.engine != "reference" and (
        earlier := _from_earlier_builds(Costs(objects, package.name), extensions, archs, jobs)
    ):
        return earlier
    if seconds := package.estimate_seconds(extensions, archs, request.engine, jobs.count):
        peak = BYTES_PER_JOB if request.engine == "reference" else _LIGHT[2]
        return Estimate(seconds, peak, "machines differ by 2x")
    return _from_files(resolved.source.check_out().tree.folder, own_files(resolved), archs, jobs)


def _from_earlier_builds(
    costs: Costs, extensions: Collection[str], archs: int, jobs: Jobs
) -> Estimate | None:
    steps = [cost for cost in costs.known.values() if cost.extension in extensions]
    if {step.extension for step in steps} != {*extensions} or not steps:
        return None
    each = [step.seconds * (archs if step.is_per_arch else 1) for step in steps]
    total = sum(each) * max(1, costs.total / len(costs.known))  # a build may have been stopped
    longest, peak = max(step.seconds for step in steps), max(step.peak_bytes for step in steps)
    return _side_by_side(total, longest, peak, jobs, "from earlier builds")


def _from_files(root: Path, names: Sequence[str], archs: int, jobs: Jobs) -> Estimate:
    """Guess from the .cu files, though setup.py may not compile them all."""
    own = (n for n in names if n.endswith(".cu") and {*n.split("/")}.isdisjoint(NOT_ITS_CODE))
    heavy = _CUTLASS if any("cutlass" in name.split("/") for name in names) else _TEMPLATES
    kinds = [heavy if (root / name).lstat().st_size < _SMALL_FILE else _LIGHT for name in own]
    each = [host + kernels * archs for host, kernels, _ in (*kinds, _LIGHT)]
    peak = max(memory for _, _, memory in (*kinds, _LIGHT))
    basis = "guessed from its files, whose kernels may differ by 10x"
    return _side_by_side(sum(each), max(each), peak, jobs, basis)


def _side_by_side(total: float, longest: float, peak: int, jobs: Jobs, basis: str) -> Estimate:
    parallel = max(1, min(jobs.most, (jobs.memory or peak * jobs.most) // max(peak, 1)))
    outside = 25  # seconds for patching, the checks, linking and verifying
    return Estimate(round(max(total / parallel, longest)) + outside, peak, basis)
