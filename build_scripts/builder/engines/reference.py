"""Compiles with the tree's own setup.py: slow, but it is by definition what its authors intend."""

import math
import re
import time

from apex_build.builder.engines import Compiled
from apex_build.builder.engines.compile_errors import compile_error, was_killed
from apex_build.builder.engines.toolchain_errors import toolchain_error
from apex_build.builder.introspect import driver_settings
from apex_build.builder.jobs import Jobs
from apex_build.builder.recipe import Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core import process
from apex_build.core.events import Caution, Progress, notify
from apex_build.toolchain.python.interpreter import script_command

# ninja echoes a command when it has finished; torch before 1.5 echoes it without ninja's counter.
_COMPILE = re.compile(r"(\[\d+/\d+\] |\S*(\+\+|nvcc)\S* ).* [-/]c ")


def compile_recipe(recipe: Recipe, workspace: Workspace, jobs: Jobs) -> Compiled:
    counter = _Counter(sum(len(module.sources) for module in recipe.modules))
    count = jobs.count
    while not (completed := _run_setup(recipe, workspace, count, counter)).ok:
        if count == 1 or not was_killed(completed.output):
            error = toolchain_error(completed.output, recipe.modules, workspace, is_last_try=True)
            raise error or compile_error(completed.output, workspace)
        count //= 2
        notify(Caution(f"A compiler was killed, likely for lack of memory. Going on with {count}."))
    return Compiled(counter.runs)


class _Counter:
    def __init__(self, total: int) -> None:
        self.runs = 0
        self._total = total
        self._started = time.monotonic()
        notify(Progress(0, total))

    def read(self, line: str) -> None:
        if _COMPILE.match(line):
            self.runs += 1
            done = min(self.runs, self._total)
            pace = (time.monotonic() - self._started) / done
            notify(Progress(done, self._total, seconds_left=pace * (self._total - done)))


def _run_setup(
    recipe: Recipe, workspace: Workspace, jobs: int, counter: _Counter
) -> process.Completed:
    # Most modules have two files, so many cores are only used by building several at once.
    variable = workspace.profile.parallel_variable
    can_overlap = variable and variable.encode() in (workspace.tree / "setup.py").read_bytes()
    per_module = math.isqrt(jobs) if can_overlap else jobs
    limits = {
        "MAX_JOBS": str(per_module),
        **({variable: str(jobs // per_module)} if variable else {}),
    }
    settings = driver_settings(workspace, recipe.extensions)
    return process.run(
        script_command(workspace.interpreter.executable, "setup_driver", settings),
        cwd=workspace.tree,
        env={**workspace.env, **limits},
        log=workspace.log,
        on_line=counter.read,
    )
