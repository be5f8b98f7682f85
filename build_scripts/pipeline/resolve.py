"""Turns a Request into a Spec. A cache hit runs this too, so it imports nothing heavy."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from apex_build.cache import Caches
from apex_build.core.events import Note, notify
from apex_build.core.secrets import names_of, with_digests
from apex_build.core.spec import Spec
from apex_build.core.target import Interpreter, Target
from apex_build.core.toolchain import COMPILER_VARIABLES
from apex_build.packages.extensions import require_supported, with_kernels
from apex_build.packages.lookup import DEFAULT
from apex_build.pipeline import identity
from apex_build.pipeline.conditions import Conditions
from apex_build.pipeline.options import Request
from apex_build.source import user_patches
from apex_build.source.locate import Source
from apex_build.source.user_patches import UserPatch
from apex_build.toolchain import gpus
from apex_build.toolchain.python.interpreter import find_interpreter, runtime_of
from apex_build.toolchain.python.torch_release import torch_release

if TYPE_CHECKING:
    from apex_build.toolchain.python.environments import Environment


@dataclass(frozen=True)
class Resolved:
    """The Spec, and what was found on the way to it."""

    spec: Spec
    source: Source
    patches: tuple[UserPatch, ...]
    archs: gpus.ArchRequest | None  # None when no extension has kernels
    environment: Environment | None  # with --torch
    interpreter: Interpreter | None  # None while that environment has not been downloaded


def managed_environment(request: Request) -> Environment | None:
    """Describe the environment that --torch asks for, without creating it."""
    if not request.torch:
        return None
    from apex_build.toolchain.python.environments import Environment

    return Environment.of(torch_release(request.torch, request.torch_index), request.python)


def resolve(request: Request, environment: Environment | None, caches: Caches) -> Resolved:
    patches = tuple(map(user_patches.read, request.patches))
    target, interpreter = _find_target(request, environment)
    source, names = resolve_source(request, target, caches)
    archs = None
    if target.cuda and with_kernels(names):
        archs = gpus.resolve_archs(request.arch, partition=request.partition)
    nvcc, cxx, cxx_digest = _named_compilers(request) if names else (None, None, None)
    if names:
        _name_unused_variables(request)
    conditions = Conditions(request, source, interpreter, archs.archs if archs else ())
    spec = Spec(
        target=target,
        runtime=interpreter.runtime if interpreter else runtime_of(Path(sys.executable)),
        revision=source.revision,
        rules=identity.rules_digest(),
        builder=identity.builder_digest(),
        user_patches=tuple(patch.digest for patch in patches),
        extensions=names,
        archs=archs.archs if archs else (),
        archs_detected=bool(archs and archs.detected),
        driver_cuda=archs.driver_cuda if archs else None,
        allow_cuda_minor_mismatch=request.allow_cuda_minor_mismatch,
        engine=request.engine,
        nvcc=nvcc if archs else None,
        cxx=cxx,
        cxx_digest=cxx_digest,
        package=None if request.package == DEFAULT else request.package.name,
        env=with_digests(request.variables),
        broken_conditions=conditions.broken_by,
    )
    return Resolved(spec, source, patches, archs, environment, interpreter)


def resolve_source(
    request: Request, target: Target, caches: Caches
) -> tuple[Source, tuple[str, ...]]:
    """Choose the revision and the extensions."""
    package = request.package
    require_supported(package.named_extensions(request.choice), target)
    locator = package.locator(caches, offline=request.offline, cache_only=request.cache_only)
    return package.locate(request.choice, target, locator)


def _find_target(
    request: Request, environment: Environment | None
) -> tuple[Target, Interpreter | None]:
    """Probe the target. Predict it where that spares a cache hit the download of torch."""
    if not environment:
        interpreter = find_interpreter(request.python)
    elif environment.predicted_target and not environment.is_ready:
        return environment.predicted_target, None
    else:
        interpreter = environment.provide(offline=request.offline)
    return interpreter.target, interpreter


def _name_unused_variables(request: Request) -> None:
    given = set(names_of(request.env))
    unused = sorted(filter(COMPILER_VARIABLES.fullmatch, os.environ.keys() - given))
    if unused := [name for name in unused if os.environ[name]]:
        options = " ".join(f"--env {name}" for name in unused)
        notify(Note(f"Not passed to the compilers: {', '.join(unused)}. To pass them: {options}"))


def _named_compilers(request: Request) -> tuple[str | None, ...]:
    if request.cuda_home is None and request.cxx is None:
        return None, None, None
    from apex_build.toolchain.compilers.selection import identify

    return identify(request.compiler_options)
