"""Compiles the same kernels as the tree's setup.py, while parsing torch's headers far less often.

Files are read (flatten), grouped (units), joined (merge), given smaller headers (slim), looked up
(store), compiled (commands, graph) and linked (link). What fails is tried again in a plainer mode.
"""

from collections.abc import Collection, Iterable, Sequence

from apex_build.builder.engines import Compiled
from apex_build.builder.engines.compile_errors import compile_error, first_error
from apex_build.builder.engines.fast.commands import Compilers, Job
from apex_build.builder.engines.fast.graph import Run, Schedule, run_graph
from apex_build.builder.engines.fast.link import Linker
from apex_build.builder.engines.fast.store import ObjectStore
from apex_build.builder.engines.fast.units import CompileMode, File, Unit, plan_units, read_files
from apex_build.builder.jobs import Jobs
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core.events import Caution, Detail, Note, Notify


def compile_recipe(
    recipe: Recipe, workspace: Workspace, jobs: Jobs, notify: Notify, optional: Collection[str] = ()
) -> Compiled:
    """The `optional` extensions may fail without failing the build."""
    if not recipe.modules:
        return Compiled(0)
    return _Build(recipe, workspace, jobs, notify, optional).run()


class _Build:
    def __init__(
        self,
        recipe: Recipe,
        workspace: Workspace,
        jobs: Jobs,
        notify: Notify,
        optional: Collection[str],
    ) -> None:
        self._modules = recipe.modules
        self._workspace = workspace
        self._width, self._parallel = jobs.width, jobs.count
        self._notify = notify
        self._optional = optional
        self._compilers = Compilers(workspace)
        self._store = ObjectStore(workspace)
        self._files = read_files(recipe, workspace.root)
        self._modes = {file: self._first_mode(file) for file in self._files}
        self._ready: set[Unit] = set()
        self._failed: dict[str, str] = {}
        self._runs = 0

    def run(self) -> Compiled:
        linker = Linker(self._workspace, self._compilers)
        while not (self._compile(units := self._plan()) and self._link(units, linker)):
            continue  # some file has moved to a plainer mode, or there are fewer jobs now
        for file, mode in self._modes.items():
            # Only now is it known that the mode was at fault, and not the file.
            if mode > file.best_mode and file.module.extension not in self._failed:
                self._store.save_mode(self._compilers.file_key(file), mode)
        self._store.trim()
        return Compiled(self._runs, self._failed)

    def _first_mode(self, file: File) -> CompileMode:
        return self._store.load_mode(self._compilers.file_key(file)) or file.best_mode

    def _plan(self) -> list[Unit]:
        files = [file for file in self._files if file.module.extension not in self._failed]
        return plan_units(files, self._modes, self._width)

    def _compile(self, units: Sequence[Unit]) -> bool:
        prepared = [self._compilers.prepare(unit) for unit in units if unit not in self._ready]
        stored = [job for job in prepared if self._store.restore(job)]
        if stored:
            count = sum(len(job.unit.files) for job in stored)
            self._notify(Note(f"{count} of {len(self._files)} files were compiled before"))
        self._ready.update(job.unit for job in stored)
        if missing := [job for job in prepared if job.unit not in self._ready]:
            self._settle(self._run(missing))
        return self._ready.issuperset(units)

    def _run(self, jobs: Sequence[Job]) -> list[Run]:
        spare = self._parallel // len(jobs) if self._compilers.nvcc_has("--threads") else 1
        threads = min(spare, len(self._workspace.archs))
        schedule = Schedule(jobs, self._parallel, threads, self._is_fatal)
        total = len(self._files)
        return run_graph(schedule, self._workspace, total, self._store.keep, self._notify)

    def _is_fatal(self, job: Job) -> bool:
        extension = job.unit.files[0].module.extension
        return job.unit.mode is CompileMode.PLAIN and extension not in self._optional

    def _settle(self, runs: Sequence[Run]) -> None:
        self._runs += len(runs)
        self._ready.update(run.job.unit for run in runs if run.status == 0)
        crowded = self._parallel > 1 and any(run.killed for run in runs)
        if crowded:
            self._parallel //= 2
            cause = "A compiler was killed, likely for lack of memory."
            self._notify(Caution(f"{cause} Going on with {self._parallel}."))
        for run in runs:
            if run.status and not (crowded and run.killed):
                self._handle_failure(run)

    def _handle_failure(self, run: Run) -> None:
        unit = run.job.unit
        if "No space left on device" in run.output or (
            run.killed and unit.mode > CompileMode.MERGED
        ):
            raise compile_error(run.output, self._workspace, killed=run.killed)
        if unit.mode is CompileMode.PLAIN:
            self._give_up(unit.files[0].module, run.output)
        else:
            self._fall_back(_blamed(unit, run.output), CompileMode(unit.mode + 1), run.output)

    def _link(self, units: Sequence[Unit], linker: Linker) -> bool:
        for module in self._modules:
            if module.extension not in self._failed and (failure := linker.link(module, units)):
                if failure.suspects:
                    self._fall_back(failure.suspects, CompileMode.SLIM, failure.output)
                else:
                    self._give_up(module, failure.output)
                return False
        return True

    def _fall_back(self, files: Iterable[File], mode: CompileMode, output: str) -> None:
        how = "alone" if mode is CompileMode.SLIM else "the plain way"
        for file in files:
            self._modes[file] = mode
            self._notify(Note(f"compiling {file.path.removeprefix('src/')} again, {how}"))
        self._notify(Detail("because: " + "".join(first_error(output, self._workspace)[:1])))

    def _give_up(self, module: Module, output: str) -> None:
        if module.extension not in self._optional:
            raise compile_error(output, self._workspace)
        error = "".join(first_error(output, self._workspace)[:1])
        self._failed.setdefault(module.extension, f"it does not compile: {error}")


def _blamed(unit: Unit, output: str) -> Sequence[File]:
    """The files that the errors lie in; else those whose headers they lie in; else all."""
    errors = "\n".join(line for line in output.splitlines() if "error" in line)
    return (
        [file for file in unit.files if file.path in errors or file.namespace in errors]
        or [file for file in unit.files if any(name in errors for name in file.content.files)]
        or unit.files
    )
