"""Turns a Request into a Spec. This is all that a cache hit runs, so it imports nothing heavy."""

import hashlib
import importlib.util
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from apex_build.apex import revisions
from apex_build.cache import Caches
from apex_build.core import home
from apex_build.core.events import Caution, Note, Notify
from apex_build.core.request import ALL_EXTENSIONS, Request
from apex_build.core.spec import Spec
from apex_build.core.target import Interpreter, Target
from apex_build.pipeline.validate import (
    named_extensions,
    parse_extensions,
    require_cuda_torch,
    require_valid,
)
from apex_build.source import user_patches
from apex_build.source.locate import Source, locate
from apex_build.source.user_patches import UserPatch
from apex_build.toolchain import compilers, gpus
from apex_build.toolchain.python import environments
from apex_build.toolchain.python.interpreter import find_interpreter, runtime_of


@dataclass(frozen=True)
class Resolved:
    request: Request
    spec: Spec
    source: Source
    interpreter: Interpreter | None  # None with --torch, until its environment is needed
    wanted: gpus.ArchRequest | None  # None when no extension has kernels
    patches: tuple[UserPatch, ...]


def resolve(request: Request, caches: Caches, notify: Notify) -> Resolved:
    require_valid(request)
    extensions, named = parse_extensions(request.ext), named_extensions(request)
    patches = tuple(map(user_patches.read, request.patch_files))
    target, interpreter = _target(request, notify)
    needs = _scan(request.project) if request.project else None
    require_cuda_torch(target, named)
    source = locate(request, lambda: revisions.choose(target, named, needs), caches, notify)
    if needs:
        extensions = _for_project(needs, source, request, target, notify)
    wanted = None
    if target.cuda and set(extensions) - {"cpp_ext"}:
        wanted = gpus.wanted(request.arch, partition=request.partition, notify=notify)
    nvcc, cxx = compilers.identify(request) if extensions else (None, None)
    spec = Spec(
        target=target,
        runtime=interpreter.runtime if interpreter else runtime_of(Path(sys.executable)),
        revision=source.revision,
        rules=rules_digest(),
        user_patches=tuple(patch.digest for patch in patches),
        extensions=extensions,
        archs=wanted.archs if wanted else (),
        archs_detected=bool(wanted and wanted.detected),
        allow_cuda_minor_mismatch=request.allow_cuda_minor_mismatch,
        engine=request.engine,
        nvcc=nvcc if wanted else None,
        cxx=cxx,
    )
    return Resolved(request, spec, source, interpreter, wanted, patches)


@cache
def rules_digest() -> str:
    """Of the rules' source, which is read and not imported: libcst takes long to load."""
    total = hashlib.sha256()
    for package in ("apex_build.patcher", "apex_build.patches"):
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        for path in sorted(Path(spec.origin).parent.glob("*.py"), key=lambda path: path.name):
            total.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return total.hexdigest()


def managed_interpreter(request: Request, notify: Notify) -> Interpreter:
    return find_interpreter(str(environments.provide(request, notify=notify, log=home.new_log())))


def _target(request: Request, notify: Notify) -> tuple[Target, Interpreter | None]:
    if not request.torch:
        interpreter = find_interpreter(request.python)
    elif expected := environments.predicted_target(request):
        return expected, None
    else:
        interpreter = managed_interpreter(request, notify)
    return interpreter.target, interpreter


def _scan(project: Path) -> revisions.Needs:
    from apex_build.apex.project import scan

    return scan(project)


def _for_project(
    needs: revisions.Needs, source: Source, request: Request, target: Target, notify: Notify
) -> tuple[str, ...]:
    """--ext adds to what the imports call for, except that `none` means none."""
    from apex_build.apex.project import extensions_for

    tree = source.check_out().tree
    selection = extensions_for(needs, tree)
    also = parse_extensions(request.ext) if request.ext else ()
    without: dict[str, str] = {}
    if request.ext and not also:
        without = dict.fromkeys(selection.extensions, "--ext is none")
    elif not target.cuda:
        if not request.ext:
            required = extensions_for(revisions.Needs(needs.required), tree)
            require_cuda_torch(target, required.extensions)
        without = dict.fromkeys(set(selection.extensions) - {"cpp_ext"}, "this torch has no CUDA")
    for name, reason in zip(selection.extensions, selection.reasons, strict=True):
        notify(
            Caution(f"Not built, as {without[name]}: {reason}") if name in without else Note(reason)
        )
    for unmet in (*selection.unmet_optional, *selection.flawed, *needs.unread):
        notify(Caution(unmet))
    chosen = {*also, *selection.extensions} - without.keys()
    return also if also == (ALL_EXTENSIONS,) else tuple(sorted(chosen))
