"""Compiles the same kernels as the tree's setup.py, while parsing torch's headers far less often.

Each file is compiled in one of three modes: joined with others, alone with slim headers, or plain,
as setup.py would. It gets the quickest that no check objects to, and a slower one if that fails.

    units.py    source files, their modes, and the units that they are grouped into
    analysis/   checks preprocessed files, plans their modes, and gives each unit's source text
    nvcc/       the compilers' commands, and nvcc split into its phases
    run/        preprocesses, compiles or restores from the object store, links, and retries
"""

from collections.abc import Collection, Sequence

from packaging.utils import canonicalize_name

from apex_build.builder.costs import Costs
from apex_build.builder.engines import Compiled
from apex_build.builder.engines.fast.analysis.include_folders import with_borrowed_flags
from apex_build.builder.engines.fast.analysis.modes import ModePlan, plan_modes, why_no_gain
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.run import messages
from apex_build.builder.engines.fast.run.attempts import Attempts
from apex_build.builder.engines.fast.run.graph import Graph
from apex_build.builder.engines.fast.run.linked import LinkedModules
from apex_build.builder.engines.fast.run.memory import Memory
from apex_build.builder.engines.fast.run.preprocess import Preprocessor, write_stubs
from apex_build.builder.engines.fast.run.store import ObjectStore
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import SourceFile, read_files
from apex_build.builder.jobs import Jobs
from apex_build.builder.recipe import Recipe
from apex_build.builder.workspace import Workspace
from apex_build.cache.objects import Objects
from apex_build.core.shard import Shard


def compile_recipe(
    recipe: Recipe,
    workspace: Workspace,
    jobs: Jobs,
    objects: Objects,
    optional: Collection[str] = (),
    shard: Shard | None = None,
) -> Compiled:
    """Compile and link every module, or only store a shard's steps.

    The `optional` extensions may fail without an error.
    """
    if not recipe.modules:
        return Compiled(0)
    compilers = Compilers(workspace, jobs.width)
    store = ObjectStore(workspace, compilers, objects)
    files = read_files(recipe, workspace.root)
    files = with_borrowed_flags(files, compilers.system_dirs, workspace.root)

    linked = LinkedModules(recipe, compilers, store, workspace.root, jobs.width)
    if not shard and linked.restore():
        messages.restored(len(files), len(files))
        return Compiled(0)

    candidates = [file for file in files if compilers.is_gcc and not why_no_gain(file)]
    write_stubs(candidates, workspace)

    def examine(some: Sequence[SourceFile], workers: Workers) -> ModePlan:
        preprocessor = Preprocessor(workspace, compilers, store, workers)
        expanded = preprocessor.expand([file for file in some if file in candidates])
        plan = plan_modes(some, expanded, jobs.width, workspace.root)
        messages.modes_chosen(plan.choices)
        return plan

    memory = Memory(jobs.memory, Costs(objects, canonicalize_name(recipe.name)))
    graph = Graph(workspace, compilers, store, memory)
    attempts = Attempts(recipe, files, examine, workspace, compilers, graph, jobs, optional)
    if shard:  # it trims nothing, as that might be another shard's work
        return attempts.run_shard(shard)
    compiled = attempts.run()
    if not compiled.failed:
        linked.keep(files)
    store.trim()
    return compiled
