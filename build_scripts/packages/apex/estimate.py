"""A rough time for a build of apex, scaled from those in docs/reference/performance.md."""

from collections.abc import Sequence

from apex_build.packages.extensions import WITH_CUDA, with_kernels

_CORE_SECONDS = {"fast": 125, "reference": 1320}  # for one architecture, with two jobs
_PER_ARCH = 0.5  # of that time, for each further one
_PER_EXTENSION = 0.15  # for each besides the core, with its few files
_USEFUL_JOBS = 8  # with more, the longest file decides


def estimate_seconds(extensions: Sequence[str], archs: int, engine: str | None, jobs: int) -> int:
    """Estimate a build with no stored objects, downloads aside."""
    share = sum(1 if name == WITH_CUDA else _PER_EXTENSION for name in with_kernels(extensions))
    share *= 1 + _PER_ARCH * (archs - 1)
    seconds = _CORE_SECONDS[engine or "fast"] * share * 2 / min(jobs, _USEFUL_JOBS)
    return round(max(seconds, 30 if extensions else 10))
