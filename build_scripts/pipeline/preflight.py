"""Refuses what cannot work, before torch or a compiler is downloaded for it."""

from packaging.version import Version

from apex_build.builder.install import Installer
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, ignore, listening, notify
from apex_build.core.tables import table
from apex_build.core.toolchain import Toolkit
from apex_build.packages.apex import revisions
from apex_build.packages.apex.installing import ApexInstaller, modules_of
from apex_build.pipeline.extensions import Extensions, select_extensions
from apex_build.pipeline.patched_copy import try_patching
from apex_build.pipeline.resolve import Resolved
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.choice import archs_of
from apex_build.toolchain.compilers.selection import require_toolkit


def preflight(resolved: Resolved) -> Extensions:
    """Run the checks, and return the extensions to build."""
    request, interpreter = resolved.request, resolved.interpreter
    if resolved.environment and not interpreter:
        resolved.environment.require_released()
        _check_predicted_cuda(resolved)
    extensions = select_extensions(resolved.spec, resolved.source.check_out().tree)
    if not request.profile.is_generic:
        if request.install and interpreter and not request.dry_run:
            modules = modules_of(extensions.names, extensions.tree)
            ApexInstaller().require_installable(interpreter, modules, request.source)
        check_revision(resolved)
    elif request.install and interpreter and not request.dry_run:
        Installer(request.profile.name).require_installable(interpreter, (), request.source)
    # Any other build applies them next, with nothing to wait for in between.
    if resolved.patches and (request.dry_run or not interpreter):
        try_patching(resolved, relax_cuda_check=request.allow_cuda_minor_mismatch)
    return extensions


def check_revision(resolved: Resolved) -> None:
    """Refuse a revision that is known not to suit the target.

    A working tree or a --patch may hold a repair, so those get only a warning.
    """
    spec = resolved.spec
    try:
        revisions.check(resolved.source.check_out().revision, spec.target, spec.extensions)
    except UnsupportedError as error:
        if spec.revision.ref and not resolved.patches:
            raise
        found = error.finding
        notify(Caution(f"{found.cause} Unless you repaired that, expect a failure. {found.fix}"))


def _check_predicted_cuda(resolved: Resolved) -> None:
    """Check that an nvcc for this torch can be had, and has the architectures."""
    request, cuda = resolved.request, resolved.spec.target.cuda
    if not (resolved.archs and cuda):
        return
    nvcc = require_toolkit(request.compiler_options, cuda)
    if isinstance(nvcc, Toolkit) or Version(cuda) <= max(map(Version, table("compilers")["cuda"])):
        archs, version = archs_of(nvcc), nvcc.version
        with listening(ignore):  # the plan says it, once torch is there
            gpus.select_archs(
                resolved.archs, nvcc_archs=archs, nvcc_version=version, torch_archs=()
            )
