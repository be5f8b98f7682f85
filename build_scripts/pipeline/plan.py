"""Decides how a Spec will be built, and refuses what cannot work. Nothing large is fetched yet."""

from collections.abc import Iterator
from dataclasses import dataclass

from apex_build.apex import revisions
from apex_build.apex.extensions import offered_extensions, require_offered, with_dependencies
from apex_build.builder.jobs import Jobs, size_jobs
from apex_build.core.arch import Arch, arch_list
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, Notify
from apex_build.core.request import ALL_EXTENSIONS, CORE_EXTENSIONS, Request
from apex_build.core.spec import Revision, Spec
from apex_build.core.target import Interpreter
from apex_build.pipeline.resolve import Resolved
from apex_build.source.locate import Checkout
from apex_build.source.user_patches import UserPatch
from apex_build.toolchain import compilers as toolchain
from apex_build.toolchain import gpus


@dataclass(frozen=True)
class Plan:
    request: Request
    spec: Spec
    interpreter: Interpreter
    checkout: Checkout
    patches: tuple[UserPatch, ...]
    extensions: tuple[str, ...]  # with those that they depend on
    optional: frozenset[str]  # those that `all` may leave out
    left_out: dict[str, str]  # those that it is already known to, with the reason
    compilers: toolchain.CompilerChoice | None  # None with no extensions
    archs: tuple[Arch, ...]
    jobs: Jobs

    @property
    def relaxes_cuda_check(self) -> bool:
        return bool(self.compilers and self.compilers.minor_mismatch)

    @property
    def passed_over(self) -> list[str]:
        reasons = self.compilers.passed_over if self.compilers else ()
        return [f"passed over: {reason}" for reason in reasons]

    def account(self) -> Iterator[str]:
        yield f"extensions: {', '.join(self.extensions) or 'none'}"
        if self.left_out:
            yield f"left out, as this torch has no CUDA: {', '.join(self.left_out)}"
        yield from (f"patch: {patch.path}" for patch in self.patches)
        if self.archs:
            yield f"TORCH_CUDA_ARCH_LIST: {arch_list(self.archs)}"
        if self.compilers:
            yield from (f"compiler: {line}" for line in self.compilers.summary)
            yield from (f"to download: {line}" for line in self.compilers.downloads)
            yield f"jobs: {self.jobs.count}, from {self.jobs.reason}"


def make_plan(resolved: Resolved, interpreter: Interpreter, notify: Notify) -> Plan:
    request, spec, wanted = resolved.request, resolved.spec, resolved.wanted
    checkout = resolved.source.check_out()
    extensions = choose_extensions(spec, checkout, notify)
    require_suitable_revision(resolved, checkout, notify)
    compilers, archs = None, tuple[Arch, ...]()
    if extensions:
        asked = wanted.archs or () if wanted else ()
        compilers = toolchain.choose(request, interpreter, cuda=bool(wanted), archs=asked)
    if wanted and compilers:
        archs = gpus.select_archs(
            wanted,
            nvcc_archs=compilers.archs,
            nvcc_version=compilers.cuda_version or "",
            torch_archs=gpus.torch_archs(interpreter.torch_dir),
            notify=notify,
        )
        if compilers.minor_mismatch:
            versions = f"nvcc {compilers.cuda_version} for torch's CUDA {spec.target.cuda}"
            notify(Caution(f"Using {versions}, as allowed. The wheel records this."))
    contrib = frozenset(extensions) - set(CORE_EXTENSIONS)
    with_kernels = () if wanted else [name for name in extensions if name != "cpp_ext"]
    return Plan(
        request=request,
        spec=spec,
        interpreter=interpreter,
        checkout=checkout,
        patches=resolved.patches,
        extensions=tuple(name for name in extensions if name not in with_kernels),
        optional=contrib if ALL_EXTENSIONS in spec.extensions else frozenset(),
        left_out=dict.fromkeys(with_kernels, "this torch has no CUDA"),
        compilers=compilers,
        archs=archs,
        jobs=size_jobs(request.jobs),
    )


def require_suitable_revision(resolved: Resolved, checkout: Checkout, notify: Notify) -> None:
    """A working tree or a --patch may hold a repair, so those get only a warning."""
    spec = resolved.spec
    try:
        revisions.check(checkout.revision, spec.target, spec.extensions)
    except UnsupportedError as error:
        if spec.revision.ref and not resolved.patches:
            raise
        found = error.finding
        notify(Caution(f"{found.cause} Unless you repaired that, expect a failure. {found.fix}"))


def choose_extensions(spec: Spec, checkout: Checkout, notify: Notify) -> tuple[str, ...]:
    if ALL_EXTENSIONS in spec.extensions:
        return offered_extensions(checkout.tree)
    require_offered(spec.extensions, checkout.tree)
    added = with_dependencies(spec.extensions, checkout.tree)
    for name, reason in added.items():
        notify(Note(f"Adding {name}: {reason}"))
    return tuple(sorted({*spec.extensions, *added}))


def name_of(revision: Revision) -> str:
    commit = revision.commit and f"commit {revision.commit[:8]}"
    return ", ".join(filter(None, [revision.origin, revision.ref, commit]))
