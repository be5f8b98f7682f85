"""Refuses what cannot work, before torch or a compiler is downloaded for it."""

from packaging.version import Version

from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, ignore, listening, notify
from apex_build.core.tables import table
from apex_build.core.toolchain import Toolkit
from apex_build.packages.extensions import Extensions
from apex_build.packages.package import Package
from apex_build.pipeline.options import Request
from apex_build.pipeline.patched_copy import try_patching
from apex_build.pipeline.resolve import Resolved
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.choice import archs_of
from apex_build.toolchain.compilers.selection import require_toolkit


def preflight(request: Request, resolved: Resolved) -> Extensions:
    """Run the checks, and return the extensions to build."""
    if resolved.environment and not resolved.interpreter:
        resolved.environment.require_released()
        _check_predicted_cuda(request, resolved)
    extensions = request.package.select_extensions(
        resolved.spec, resolved.source.check_out().folder
    )
    check_revision(request.package, resolved)
    if not resolved.interpreter:
        try_patching(request, resolved)  # now, before torch is downloaded
    return extensions


def check_revision(package: Package, resolved: Resolved) -> None:
    """Refuse a revision that is known not to suit the target.

    A working tree or a --patch may hold a repair, so those get only a warning.
    """
    try:
        package.check_revision(resolved.source.check_out().revision, resolved.spec)
    except UnsupportedError as error:
        if resolved.spec.revision.ref and not resolved.patches:
            raise
        found = error.finding
        notify(Caution(f"{found.cause} Unless you repaired that, expect a failure. {found.fix}"))


def _check_predicted_cuda(request: Request, resolved: Resolved) -> None:
    """Check that an nvcc for this torch can be had, and has the architectures."""
    cuda = resolved.spec.target.cuda
    if not (resolved.archs and cuda):
        return
    nvcc = require_toolkit(request.compiler_options, cuda)
    if isinstance(nvcc, Toolkit) or Version(cuda) <= max(map(Version, table("compilers")["cuda"])):
        archs, version = archs_of(nvcc), nvcc.version
        with listening(ignore):  # the plan says it, once torch is there
            gpus.select_archs(
                resolved.archs, nvcc_archs=archs, nvcc_version=version, torch_archs=()
            )
