"""Compares the architectures that modules hold with those that were asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from apex_build.builder.recipe import Module
from apex_build.builder.verification.fatbin import containers
from apex_build.core.arch import Arch, arch_list
from apex_build.core.errors import UnsupportedError


def held_by(binary: bytes) -> tuple[Arch, ...]:
    """Read the architectures for which all of a module's kernels have machine code."""
    each = dict.fromkeys(containers(binary))
    return _common([[replace(a, ptx=a in code.ptx) for a in code.machine] for code in each])


def of_wheel(modules: Iterable[Module], asked: Sequence[Arch]) -> tuple[Arch, ...]:
    """Return what the modules have in common, but for those with a limit of their own."""
    held = [module.archs for module in modules if module.archs]
    return _common([archs for archs in held if not _missing(archs, asked)] or held)


def require_archs(modules: Iterable[Module], asked: Sequence[Arch], asked_gpu: bool) -> list[str]:
    """Refuse a module that lacks an architecture. Return a warning of each that has a limit.

    A limit is the lowest architecture that setup.py names, unless it got that from the GPU.
    """
    warnings = []
    for module in (module for module in modules if module.archs):
        held, missing = arch_list(module.archs), _missing(module.archs, asked)
        lowest = min(arch.capability for arch in module.archs)
        if missing and not asked_gpu and all(arch.capability < lowest for arch in missing):
            warnings.append(f"{module.name} is built for {held}: its own limit.")
        elif missing:
            fix = "Its setup.py names architectures itself: see whether a variable of it sets them."
            if asked_gpu:
                fix = "Its setup.py builds for the one GPU that it sees. Give one --arch at a time."
            cause = f"{module.name} gets code for {held}, and none for {arch_list(missing)}."
            raise UnsupportedError("arch-missing", cause, fix)
    return warnings


def _missing(held: Sequence[Arch], asked: Iterable[Arch]) -> list[Arch]:
    any_cuda = "0.0"
    return [gpu for gpu in asked if not any(a.machine_code_runs_on(gpu, any_cuda) for a in held)]


def _common(each: Sequence[Sequence[Arch]]) -> tuple[Arch, ...]:
    """Return the capabilities that all have, each in the narrowest form that one of them has."""
    common = []
    for capability in sorted({arch.capability for archs in each for arch in archs}):
        forms = [[arch for arch in archs if arch.capability == capability] for archs in each]
        if all(forms):
            same = set.intersection(*map(set, forms))
            suffix = min((a.suffix for form in forms for a in form), key=["a", "f", ""].index)
            common += sorted(same) or [Arch(*capability, suffix)]
    return tuple(common)
