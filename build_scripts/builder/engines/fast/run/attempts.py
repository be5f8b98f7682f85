"""Compiles and links, and tries again after a failure: in a slower mode, or with fewer jobs."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from apex_build.builder.engines import Compiled
from apex_build.builder.engines.compile_errors import compile_error, first_error
from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.analysis.header_checks import (
    has_library_kernels,
    header_conflicts,
    needs_arch_list,
)
from apex_build.builder.engines.fast.analysis.modes import ModePlan
from apex_build.builder.engines.fast.analysis.slim_headers import real_headers
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.nvcc.phases import UnknownNvccStepsError, without_arch_list
from apex_build.builder.engines.fast.run import messages
from apex_build.builder.engines.fast.run.graph import Graph
from apex_build.builder.engines.fast.run.link import Linker
from apex_build.builder.engines.fast.run.shares import share_of
from apex_build.builder.engines.fast.run.step import CompileStep, StepResult
from apex_build.builder.engines.fast.run.steps import UnitSteps
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import (
    CompileMode,
    ModeChoice,
    SourceFile,
    Unit,
    plan_units,
)
from apex_build.builder.engines.toolchain_errors import toolchain_error
from apex_build.builder.jobs import Jobs
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core.errors import ApexBuildError
from apex_build.core.shard import Shard

JOINED, ALONE, PLAIN = CompileMode


class Attempts:
    def __init__(
        self,
        recipe: Recipe,
        files: Sequence[SourceFile],
        examine: Callable[[Sequence[SourceFile], Workers], ModePlan],
        workspace: Workspace,
        compilers: Compilers,
        graph: Graph,
        jobs: Jobs,
        optional: Collection[str],
    ) -> None:
        self._modules, self._optional = recipe.modules, optional
        self._files, self._examine = files, examine
        self._plans: dict[bool, ModePlan] = {}  # for CUDA, and for C++
        self._expanded: dict[SourceFile, Sequence[Expansion]] = {}
        self._workspace, self._compilers = workspace, compilers
        self._width, self._parallel = jobs.width, jobs.most
        self._graph = graph
        self._modes: dict[SourceFile, CompileMode] = {}
        self._ready: set[Unit] = set()
        self._failed: dict[str, str] = {}  # optional extensions, each with its first error
        self._runs = 0

    def run(self) -> Compiled:
        while True:  # until no file falls back, and no compiler is killed
            try:
                if (units := self._compile()) is not None and self._link(units):
                    break
            except UnknownNvccStepsError as error:
                messages.calling_nvcc_whole(error)
                self._compilers.call_nvcc_whole()
        return Compiled(self._runs, self._failed)

    def run_shard(self, shard: Shard) -> Compiled:
        """Compile a share of the steps into the store. What falls back is left to the last run."""
        tried = None
        with suppress(UnknownNvccStepsError):
            while tried != (tried := self._parallel):  # it goes down if a compiler is killed
                self._ready.clear()  # the share must be of the same steps each time
                self._modes = {
                    f: c.mode for p in self._plans.values() for f, c in p.choices.items()
                }
                self._compile(shard)
        return Compiled(self._runs, self._failed)

    def _units(self, is_cuda: bool, workers: Workers) -> list[Unit]:
        """Group the files of one language. The first time, that means examining them."""
        if is_cuda not in self._plans:
            plan = self._examine([f for f in self._files if f.is_cuda == is_cuda], workers)
            self._expanded |= plan.expanded
            self._modes |= {file: choice.mode for file, choice in plan.choices.items()}
            self._plans[is_cuda] = plan
        plan = self._plans[is_cuda]
        modes = {f: self._modes[f] for f in plan.choices if f.module.extension not in self._failed}
        return plan_units(plan.joinable, modes, self._width, self._host_side, plan.pch_groups)

    def _host_side(self, file: SourceFile) -> object:
        """Return what must be equal for two files to share a unit.

        When nvcc's phases are run one by one, flags for the device alone may differ. Files that
        use CUB need equal flags even so, or two parts of the unit would both define its kernels.
        """
        phases = self._compilers.phases(file.shortcut_flags) if file.is_cuda else None
        passes, root = self._expanded[file], self._workspace.root
        if not phases or has_library_kernels(passes, root) or needs_arch_list(passes, root):
            return file.flag_set
        return file.flag_set[0], tuple(map(without_arch_list, phases.host_side))

    def _compile(self, shard: Shard | None = None) -> list[Unit] | None:
        """Compile or restore each unit, and return them. None if some have to be tried again."""
        units: list[Unit] = []
        failures: list[StepResult] = []
        restored: list[SourceFile] = []

        def is_fatal(unit: Unit) -> bool:
            return unit.mode is PLAIN and unit.files[0].module.extension not in self._optional

        def on_done(unit: Unit, runs: list[StepResult]) -> None:
            failure = next((run for run in runs if run.status), None)
            if failure or any(run.has_compiled for run in runs):
                self._runs += 1
            else:
                restored.extend(unit.files)
            if failure:
                failures.append(failure)
            else:
                self._accept(unit, runs)

        def steps(is_cuda: bool, workers: Workers) -> list[CompileStep]:
            units.extend(new := self._units(is_cuda, workers))
            context = self._expanded, self._compilers, self._workspace
            waiting = (unit for unit in new if unit not in self._ready)
            return [step for unit in waiting for step in UnitSteps(unit, *context).steps()]

        # Each language is examined beside the other, and compiles as soon as that is done.
        languages = sorted({file.is_cuda for file in self._files}, reverse=True)
        each = [partial(steps, is_cuda) for is_cuda in languages]

        def own_share(workers: Workers) -> list[CompileStep]:
            assert shard
            return share_of([step for planner in each for step in planner(workers)], shard)

        self._graph.run([own_share] if shard else each, self._parallel, is_fatal, on_done)
        units.sort(key=lambda unit: not unit.is_cuda)  # whichever was first
        if restored:
            messages.restored(len(restored), len(self._modes))
        crowded = self._parallel > 1 and any(run.killed for run in failures)
        if crowded:
            self._parallel = max(1, min(self._parallel, self._graph.most_running) // 2)
            messages.fewer_jobs(self._parallel)
        for run in failures:
            if not (crowded and run.killed):
                self._handle_failure(run)
        return units if self._ready.issuperset(units) else None

    def _accept(self, unit: Unit, runs: Sequence[StepResult]) -> None:
        """Take a unit's objects, unless a file of it needs other headers than it was given."""
        read = {run.step.sources: set[str]() for run in runs if unit.mode is not PLAIN}
        for run in runs:
            read.get(run.step.sources, set()).update(run.read)
        for files, names in read.items():
            for file in (file for file in files if self._modes[file] <= unit.mode):
                passes = self._expanded[file]
                headers = real_headers(names, unit.header_folder, passes[0].index.paths)
                for is_extra, reason in header_conflicts(passes, headers):
                    mode = unit.mode.slower if is_extra else PLAIN
                    self._fall_back([file], mode, reason)
                    break
        if all(self._modes[file] <= unit.mode for file in unit.files):
            self._ready.add(unit)

    def _handle_failure(self, run: StepResult) -> None:
        unit = run.step.unit
        if "No space left on device" in run.output or (run.killed and unit.mode is not JOINED):
            raise compile_error(run.output, self._workspace, killed=run.killed)
        modules = [file.module for file in unit.files]
        is_last_try = unit.mode is PLAIN
        error = toolchain_error(run.output, modules, self._workspace, is_last_try=is_last_try)
        if error or is_last_try:
            for module in modules:
                self._give_up(module, run.output, error)
        else:
            self._fall_back(
                _blamed(unit, run.output), unit.mode.slower, self._first_error(run.output)
            )

    def _link(self, units: Sequence[Unit]) -> bool:
        """Link every module. False if some file has to be compiled again first."""
        modules = [module for module in self._modules if module.extension not in self._failed]
        with Workers(self._workspace, self._parallel) as workers:
            linker = Linker(units, self._expanded, self._workspace, self._compilers, workers)
            if split := dict([*linker.split_symbols(), *linker.shared_state()]):
                for file, reason in split.items():
                    self._fall_back([file], ALONE, reason)
                return False
            failures = workers.map(linker.link, modules)
        for module, failure in zip(modules, failures, strict=True):
            if failure:
                error = toolchain_error(failure.output, (), self._workspace, is_last_try=True)
                if failure.suspects and not error:
                    self._fall_back(failure.suspects, ALONE, self._first_error(failure.output))
                else:
                    self._give_up(module, failure.output, error)
        return not any(failures)

    def _fall_back(self, files: Sequence[SourceFile], mode: CompileMode, reason: str) -> None:
        self._modes |= dict.fromkeys(files, mode)
        messages.falling_back(files, ModeChoice(mode, reason))

    def _give_up(self, module: Module, output: str, error: ApexBuildError | None) -> None:
        if module.extension not in self._optional:
            raise error or compile_error(output, self._workspace)
        self._failed.setdefault(
            module.extension, f"it does not compile: {self._first_error(output)}"
        )

    def _first_error(self, output: str) -> str:
        return "".join(first_error(output, self._workspace)[:1])


def _blamed(unit: Unit, output: str) -> Sequence[SourceFile]:
    """Return the files that the errors lie in; else those whose headers they lie in; else all."""
    errors = "\n".join(line for line in output.splitlines() if "error" in line)
    return (
        [file for file in unit.files if file.path in errors or file.namespace in errors]
        or [file for file in unit.files if any(name in errors for name in file.includes.own)]
        or unit.files
    )
