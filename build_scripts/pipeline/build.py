"""A build from start to finish. Start reading here."""

from dataclasses import replace
from functools import partial

from apex_build.cache import Caches
from apex_build.core.events import Note, Step, listening, notify
from apex_build.pipeline import lookup, results
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import Resolved, managed_environment, resolve
from apex_build.pipeline.results import BuildResult, StepTimer
from apex_build.pipeline.validate import require_writable_out, validate


def build(request: Request) -> BuildResult:
    """Get the wheel from a cache or by building it, or with --dry-run say how that would go."""
    require_writable_out(request)
    validate(request)
    caches, timer = Caches.open(request.cache, offline=request.offline), StepTimer()
    with listening(timer.record):
        if request.dry_run:
            from apex_build.pipeline.dry_run import dry_run

            result = dry_run(request, caches)
        elif request.shard:
            result = _shard(request, caches)
        else:
            resolved = resolve(request, managed_environment(request), caches)
            result = _from_cache(request, resolved, caches) or _built(request, resolved, caches)
            _deliver(result, request, resolved, caches)
    return replace(result, seconds=timer.stop())


def download(request: Request) -> BuildResult:
    """Run a build up to the compiling, even if the wheel is cached."""
    from apex_build.pipeline.plan import plan_build
    from apex_build.pipeline.prepare import run_prepared

    validate(request)
    caches = Caches.open(request.cache, offline=request.offline)
    resolved = resolve(request, managed_environment(request), caches)
    plan = plan_build(request, resolved)
    is_cached = caches.find(resolved.spec) is not None
    return run_prepared(
        request, resolved, plan, None, lambda it: results.downloaded(resolved, plan, it, is_cached)
    )


def _shard(request: Request, caches: Caches) -> BuildResult:
    from apex_build.pipeline import shards
    from apex_build.pipeline.plan import plan_build
    from apex_build.pipeline.prepare import run_prepared

    resolved, objects = resolve(request, managed_environment(request), caches), caches.objects()
    if entry := lookup.find(request, resolved, caches):
        return replace(results.cached(resolved, entry), plan=("The wheel is cached already.",))
    plan = shards.with_shards_width(request, resolved, plan_build(request, resolved), objects)
    finish = partial(shards.compile_shard, request, resolved, plan, objects)
    return run_prepared(request, resolved, plan, objects, finish)


def _from_cache(request: Request, resolved: Resolved, caches: Caches) -> BuildResult | None:
    if not (entry := lookup.fetch(request, resolved, caches)):
        return None
    return replace(results.cached(resolved, entry), wheel=request.out_folder / entry.filename)


def _built(request: Request, resolved: Resolved, caches: Caches) -> BuildResult:
    for line in lookup.explain_miss(request, resolved.spec, caches):
        notify(Note(line))
    # Imported only now, so that a cache hit does not pay for them.
    from apex_build.pipeline.build_wheel import WheelBuild
    from apex_build.pipeline.plan import plan_build
    from apex_build.pipeline.prepare import run_prepared
    from apex_build.pipeline.shards import with_shards_width

    plan = plan_build(request, resolved)
    with caches.lease(resolved.spec):
        # Another process may have built it while this one waited for the lease.
        if result := _from_cache(request, resolved, caches):
            return result
        plan = with_shards_width(request, resolved, plan, objects := caches.objects())
        steps = WheelBuild(request, resolved, plan, caches, objects)
        return run_prepared(request, resolved, plan, objects, steps.run)


def _deliver(result: BuildResult, request: Request, resolved: Resolved, caches: Caches) -> None:
    """Save what the ref meant, for machines without git, and install the wheel if asked."""
    interpreter, revision = resolved.interpreter, resolved.spec.revision
    # A wheel that only an earlier digest finds must stay within those machines' reach.
    if resolved.source.name and (
        not request.cache_only or caches.find(resolved.spec, any_release=True)
    ):
        caches.save_ref(*resolved.source.name, revision)
    if result.wheel and request.install and interpreter:
        from apex_build.builder.rebuild import Inputs
        from apex_build.project.reinstall_risks import warn_if_undone

        notify(Step("install", f"Installing into {interpreter.executable}"))
        name, is_off_pypi = request.package.name, bool(request.package.upstream)
        installer = request.package.installer()
        installer.install(result.wheel, interpreter, request.source, offline=request.offline)
        installer.note(interpreter, Inputs(revision, resolved.source.place, request.patches))
        warn_if_undone(
            name, result.wheel, interpreter, request.project, unrelated_on_pypi=is_off_pypi
        )
