"""`--shard`: compiles one share of a build, and has all of its runs group the files alike."""

from dataclasses import replace

from apex_build.builder.engines import fast
from apex_build.cache.objects import Objects
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Note, Step, notify
from apex_build.core.text import counted
from apex_build.pipeline import results
from apex_build.pipeline.options import Request
from apex_build.pipeline.plan import Plan
from apex_build.pipeline.prepare import Prepared
from apex_build.pipeline.resolve import Resolved
from apex_build.pipeline.results import BuildResult

# Without --jobs, the files are grouped as for this many cores a shard, which leaves each shard two
# units of kernels. With fewer, one shard would get twice another's work.
_CORES_PER_SHARD = 4


def with_shards_width(request: Request, resolved: Resolved, plan: Plan, objects: Objects) -> Plan:
    """Group the files as this source's shards do, unless --jobs says how."""
    source = resolved.spec.package, resolved.spec.revision.digest, resolved.spec.target
    subject = f"shards of {source}"
    notes = objects.notes(subject) if request.shard or not request.jobs else []
    width = notes[-1]["width"] if notes else None
    if request.shard:
        if width != (width := request.jobs or _CORES_PER_SHARD * request.shard.of):
            objects.add_note(subject, {"width": width})
    elif width:
        notify(Note(f"Grouping the files as this build's shards did: as for --jobs {width}."))
    else:
        return plan
    return replace(plan, jobs=replace(plan.jobs, width=width))


def compile_shard(
    request: Request, resolved: Resolved, plan: Plan, objects: Objects, prepared: Prepared
) -> BuildResult:
    recipe, workspace = prepared.recipe, prepared.workspace
    if recipe.reference_only or request.engine == "reference":
        why = recipe.reference_only or "--engine is reference"
        cause = f"Only the fast engine has steps to divide, and {why}."
        raise UnsupportedError("engine-unavailable", cause, "Build it without shards.")
    notify(Step("compile", f"Compiling shard {request.shard}"))
    notify(Note(f"log: {workspace.log}"))
    optional = plan.extensions.optional
    runs = fast.compile_recipe(recipe, workspace, plan.jobs, objects, optional, request.shard).runs
    done = f"Shard {request.shard} is in the cache, after compiling {counted(runs, 'unit')}."
    lines = (done, "When all have run, the same command without --shard makes the wheel.")
    return replace(results.planned(resolved, plan), compiled=runs, log=workspace.log, plan=lines)
