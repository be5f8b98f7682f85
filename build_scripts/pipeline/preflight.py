"""Refuses what cannot work without starting on it: for a dry run, or before torch is downloaded."""

from packaging.version import Version

from apex_build.core.errors import InputError
from apex_build.core.events import ignore
from apex_build.core.tables import table
from apex_build.core.target import Target
from apex_build.pipeline.plan import require_suitable_revision
from apex_build.pipeline.resolve import Resolved
from apex_build.toolchain import compilers, gpus
from apex_build.toolchain.compilers.bounds import tabled_archs
from apex_build.toolchain.python.torch_release import wanted_torch


def require_possible(resolved: Resolved) -> None:
    """By our tables. What they do not know is left for the real environment to tell."""
    request, target = resolved.request, resolved.spec.target
    if not wanted_torch(request).index:
        _require_release(target)
    require_suitable_revision(resolved, resolved.source.check_out(), ignore)
    if resolved.wanted and target.cuda:
        if not (request.cuda_home or request.allow_cuda_minor_mismatch):
            _require_archs(resolved.wanted, target.cuda)
        compilers.require_toolkit(request, target.cuda)


def rehearse_patches(resolved: Resolved) -> None:
    if resolved.patches:
        from apex_build.builder.workspace import scratch
        from apex_build.pipeline.prepare import patch_copy

        checkout, relax = resolved.source.check_out(), resolved.request.allow_cuda_minor_mismatch
        with scratch() as root:
            patch_copy(checkout, resolved.patches, root / "src", relax, ignore)


def _require_release(target: Target) -> None:
    span = table("torch")["series"].get(target.torch_series, {}).get("pythons")
    if span and not Version(span[0]) <= Version(target.python) <= Version(span[1]):
        raise InputError(
            "torch-unavailable",
            f"torch {target.torch_series} was released for Python {span[0]} to {span[1]}, "
            f"not {target.python}.",
            "Choose another Python or torch.",
        )


def _require_archs(wanted: gpus.ArchRequest, cuda: str) -> None:
    if Version(cuda) <= max(map(Version, table("compilers")["cuda"])):  # a later one may have more
        archs = tabled_archs(cuda)
        gpus.select_archs(
            wanted, nvcc_archs=archs, nvcc_version=cuda, torch_archs=(), notify=ignore
        )
