"""Compiles the same kernels as the tree's setup.py, while parsing torch's headers far less often.

Files are preprocessed (preprocess), checked (header_checks, join_checks), grouped (units), joined
(merge), given smaller headers (slim), turned into steps (phases, steps, kernels), compiled or
looked up (graph, store) and linked (link). A file takes a shortcut only while no check objects, and
else falls back to a plainer way.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from apex_build.builder.engines import Compiled
from apex_build.builder.engines.compile_errors import compile_error, first_error
from apex_build.builder.engines.fast.analysis.header_checks import (
    header_conflicts,
    needs_arch_list,
    why_not_expanded,
)
from apex_build.builder.engines.fast.analysis.join_checks import (
    names_used_as_values,
    why_not_joined,
)
from apex_build.builder.engines.fast.analysis.slim_headers import real_headers
from apex_build.builder.engines.fast.analysis.unit_source import torch_includes
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.nvcc.phases import UnknownNvccStepsError, without_arch_list
from apex_build.builder.engines.fast.run.graph import Graph, StepResult
from apex_build.builder.engines.fast.run.link import Linker
from apex_build.builder.engines.fast.run.preprocess import Preprocessor
from apex_build.builder.engines.fast.run.steps import UnitSteps
from apex_build.builder.engines.fast.run.store import ObjectStore
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import (
    CompileMode,
    SourceFile,
    Unit,
    find_pch_groups,
    plan_units,
    read_files,
)
from apex_build.builder.engines.toolchain_errors import toolchain_error
from apex_build.builder.jobs import Jobs
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.cache.objects import Objects
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Caution, Detail, Note, notify

JOINED, ALONE, PLAIN = CompileMode
_HOW = {ALONE: "alone", PLAIN: "the plain way"}
_MAX_EXAMINED_MB = 4  # more means a library in the tree, such as CUTLASS


def compile_recipe(
    recipe: Recipe,
    workspace: Workspace,
    jobs: Jobs,
    objects: Objects,
    optional: Collection[str] = (),
) -> Compiled:
    """Compile and link every module. The `optional` extensions may fail without an error."""
    if not recipe.modules:
        return Compiled(0)
    return _Build(recipe, workspace, jobs, objects, optional).run()


class _Build:
    def __init__(
        self,
        recipe: Recipe,
        workspace: Workspace,
        jobs: Jobs,
        objects: Objects,
        optional: Collection[str],
    ) -> None:
        self._modules = recipe.modules
        self._workspace = workspace
        self._width, self._parallel = jobs.width, jobs.count
        self._optional = optional
        self._compilers = Compilers(workspace, jobs.width)
        self._store = ObjectStore(workspace, self._compilers.system_dirs, objects)
        self._graph = Graph(workspace, self._compilers, self._store)
        self._files = read_files(recipe, workspace.root)
        candidates = [f for f in self._files if self._compilers.is_gcc and not _why_no_gain(f)]
        with Workers(workspace, jobs.count) as workers:
            preprocessor = Preprocessor(workspace, self._compilers, self._store, workers)
            self._expanded = preprocessor.expand(candidates)
        self._modes: dict[SourceFile, CompileMode] = {}
        self._fallbacks: dict[
            SourceFile, str
        ] = {}  # why a file left the mode that it was given first
        self._ready: set[Unit] = set()
        self._failed: dict[str, str] = {}
        self._runs = 0

    def run(self) -> Compiled:
        first: dict[CompileMode, list[SourceFile]] = {mode: [] for mode in CompileMode}
        said: dict[str, None] = {}  # a file may be in several modules
        for file in self._files:
            mode, reason = self._quickest_safe_mode(file)
            first[mode].append(file)
            if mode is not PLAIN:
                mode, reason = self._store.load_mode(self._file_key(file)) or (mode, reason)
            self._modes[file] = mode
            if reason:
                said[f"{_name(file)} is compiled {_HOW[mode]}: {reason}"] = None
        for line in said:
            notify(Detail(line))
        pch_group = find_pch_groups(
            first[ALONE], self._width, lambda f: torch_includes(self._expanded[f][0])
        )
        while True:  # until no file falls back, and no compiler is killed
            modes = {f: m for f, m in self._modes.items() if f.module.extension not in self._failed}
            units = plan_units(first[JOINED], modes, self._width, self._host_side, pch_group)
            try:
                if self._compile(units) and self._link(units):
                    break
            except UnknownNvccStepsError as error:
                notify(Note(f"calling nvcc whole, as {error}"))
                self._compilers.call_nvcc_whole()
        for file, reason in self._fallbacks.items():
            # Only now is it known that the shortcut was at fault, and not the file.
            if file.module.extension not in self._failed:
                self._store.save_mode(self._file_key(file), self._modes[file], reason)
        self._store.trim()
        return Compiled(self._runs, self._failed)

    def _quickest_safe_mode(self, file: SourceFile) -> tuple[CompileMode, str]:
        if no_gain := _why_no_gain(file):
            return PLAIN, no_gain
        if not (passes := self._expanded.get(file)):
            return PLAIN, "it could not be preprocessed apart from its libraries, which takes g++"
        if reason := next(why_not_expanded(file, passes, self._workspace.root), None):
            return PLAIN, reason
        if reason := next(why_not_joined(passes, self._workspace.root), None):
            return ALONE, reason
        return JOINED, ""

    def _file_key(self, file: SourceFile) -> str:
        code = [(each.includes, each.text) for each in self._expanded[file]]
        torch = self._workspace.interpreter.target.torch
        return self._compilers.key(file.is_cuda, torch, file.flags, code)

    def _host_side(self, file: SourceFile) -> object:
        """Return what must be equal for two files to share a unit.

        With nvcc's phases, flags may differ that reach only the device's compilers. Not so with
        CUB, whose kernels two parts of a unit would both define.
        """
        phases = self._compilers.phases(file.shortcut_flags) if file.is_cuda else None
        if not phases or needs_arch_list(self._expanded[file], self._workspace.root):
            return file.flag_set
        return file.flag_set[0], tuple(map(without_arch_list, phases.host_side))

    def _compile(self, units: Sequence[Unit]) -> bool:
        """Get the objects of each unit. False if some are still lacking."""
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

        context = self._expanded, self._compilers, self._workspace
        steps = [s for u in units if u not in self._ready for s in UnitSteps(u, *context).steps()]
        self._graph.run(steps, self._parallel, is_fatal, on_done)
        if restored:
            notify(Note(f"{len(restored)} of {len(self._files)} files were compiled before"))
        crowded = self._parallel > 1 and any(run.killed for run in failures)
        if crowded:
            self._parallel //= 2
            cause = "A compiler was killed, likely for lack of memory."
            notify(Caution(f"{cause} Going on with {self._parallel}."))
        for run in failures:
            if not (crowded and run.killed):
                self._handle_failure(run)
        return self._ready.issuperset(units)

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
                    mode = CompileMode(unit.mode + 1) if is_extra else PLAIN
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
            mode = CompileMode(unit.mode + 1)
            self._fall_back(_blamed(unit, run.output), mode, self._first_error(run.output))

    def _link(self, units: Sequence[Unit]) -> bool:
        """Link every module. False if some file has to be compiled again first."""
        modules = [module for module in self._modules if module.extension not in self._failed]
        values = cache(lambda file: names_used_as_values(self._expanded[file]))
        with Workers(self._workspace, self._parallel) as workers:
            linker = Linker(units, self._workspace, self._compilers, workers)
            if split := dict(linker.split_entities(values)):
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

    def _fall_back(self, files: Iterable[SourceFile], mode: CompileMode, reason: str) -> None:
        for file in files:
            self._modes[file], self._fallbacks[file] = mode, reason
            notify(Note(f"compiling {_name(file)} again, {_HOW[mode]}"))
        notify(Detail(f"because: {reason}"))

    def _give_up(self, module: Module, output: str, error: ApexBuildError | None) -> None:
        if module.extension not in self._optional:
            raise error or compile_error(output, self._workspace)
        self._failed.setdefault(
            module.extension, f"it does not compile: {self._first_error(output)}"
        )

    def _first_error(self, output: str) -> str:
        return "".join(first_error(output, self._workspace)[:1])


def _why_no_gain(file: SourceFile) -> str:
    if not file.uses_torch:
        return "it includes none of torch's headers, so there is nothing to save"
    if file.own_bytes > _MAX_EXAMINED_MB * 1e6:
        return f"with its own headers it has over {_MAX_EXAMINED_MB} MB, too much to check"
    return ""


def _name(file: SourceFile) -> str:
    return file.path.removeprefix("src/")


def _blamed(unit: Unit, output: str) -> Sequence[SourceFile]:
    """Return the files that the errors lie in; else those whose headers they lie in; else all."""
    errors = "\n".join(line for line in output.splitlines() if "error" in line)
    return (
        [file for file in unit.files if file.path in errors or file.namespace in errors]
        or [file for file in unit.files if any(name in errors for name in file.includes.own)]
        or unit.files
    )
