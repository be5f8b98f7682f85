"""Chooses the compilers, architectures and number of jobs. Compilers are fetched later."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from apex_build.builder.jobs import Jobs, size_jobs
from apex_build.core import home
from apex_build.core.arch import Arch, arch_list
from apex_build.core.events import Caution, Detail, Note, Step, notify
from apex_build.core.secrets import names_of
from apex_build.core.target import Interpreter
from apex_build.packages.extensions import Extensions
from apex_build.pipeline.options import Request
from apex_build.pipeline.preflight import preflight
from apex_build.pipeline.resolve import Resolved
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.choice import CompilerChoice
from apex_build.toolchain.compilers.provision import fetch
from apex_build.toolchain.compilers.selection import choose


@dataclass(frozen=True)
class Plan:
    interpreter: Interpreter
    extensions: Extensions
    compilers: CompilerChoice | None  # None with no extensions
    archs: tuple[Arch, ...]
    jobs: Jobs

    @property
    def relaxes_cuda_check(self) -> bool:
        return bool(self.compilers and self.compilers.minor_mismatch)

    @property
    def passed_over(self) -> list[str]:
        """The compilers that were found and not chosen, each with the reason."""
        reasons = self.compilers.passed_over if self.compilers else ()
        return [f"passed over: {reason}" for reason in reasons]

    def summary(self, resolved: Resolved) -> Iterator[str]:
        yield f"extensions: {', '.join(self.extensions.names) or 'none'}"
        if left_out := self.extensions.left_out:
            yield f"left out, as this torch has no CUDA: {', '.join(left_out)}"
        yield from (f"patch: {patch.path}" for patch in resolved.patches)
        yield from (f"variable: {name}" for name in names_of(resolved.spec.env))
        if self.archs:
            yield f"TORCH_CUDA_ARCH_LIST: {arch_list(self.archs)}"
        if self.compilers:
            yield from (f"compiler: {line}" for line in self.compilers.summary)
            yield from (f"to download: {line}" for line in self.compilers.downloads)
            yield f"jobs: {self.jobs.count}, from {self.jobs.reason}"


def plan_build(request: Request, resolved: Resolved) -> Plan:
    """Plan a real build, and announce it. This fetches only what the plan depends on."""
    extensions, checkout = preflight(request, resolved), resolved.source.check_out()
    if not (interpreter := resolved.interpreter):
        assert resolved.environment
        notify(Step("environment", f"Setting up torch {resolved.spec.target.torch}"))
        interpreter = resolved.environment.provide(offline=request.offline)
    if request.install:
        request.package.installer().require_installable(interpreter, (), request.source)
    plan = make_plan(request, resolved, interpreter, extensions, may_fetch=True)
    name = request.package.name
    notify(Step("plan", f"Building {name} for {interpreter.target} ({interpreter.executable})"))
    for line in (f"source: {checkout.revision}", *plan.summary(resolved)):
        notify(Note(line))
    for line in plan.passed_over:
        notify(Detail(line))
    return plan


def make_plan(
    request: Request,
    resolved: Resolved,
    interpreter: Interpreter,
    extensions: Extensions,
    *,
    may_fetch: bool = False,
) -> Plan:
    """Choose the compilers. It may take fetching one, to ask it or to try the other with."""
    requested, compilers, archs = resolved.archs, None, tuple[Arch, ...]()
    if extensions.names:
        named = requested.archs or () if requested else ()
        select = partial(choose, request.compiler_options, interpreter, cuda=bool(requested))
        compilers = select(archs=named)
        while may_fetch and (download := compilers.needed_to_plan) and not download.is_fetched:
            notify(Step("download", f"Fetching {download.what}"))
            fetch(download, request.offline, home.new_log())
            compilers = select(archs=named)
    if requested and compilers:
        archs = gpus.select_archs(
            requested,
            nvcc_archs=(*compilers.archs, *(named if compilers.unknown_nvcc else ())),
            nvcc_version=compilers.cuda_version or "",
            torch_archs=gpus.torch_archs(interpreter.torch_dir),
        )
        if compilers.minor_mismatch:
            versions = f"nvcc {compilers.cuda_version} for torch's CUDA {interpreter.target.cuda}"
            notify(Caution(f"Using {versions}, as allowed. The wheel records this."))
    return Plan(interpreter, extensions, compilers, archs, size_jobs(request.jobs))
