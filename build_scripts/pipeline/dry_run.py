"""`--dry-run`: says what a build would do, and downloads only the source."""

from dataclasses import replace

from apex_build.cache import Caches
from apex_build.pipeline import lookup, results
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import Resolved, managed_environment, resolve
from apex_build.pipeline.results import BuildResult


def dry_run(request: Request, caches: Caches) -> BuildResult:
    environment = managed_environment(request)
    if environment and not environment.is_target_known:
        later = "the rest: known once that is there, as after `apex-build download`"
        return BuildResult(
            ref=request.ref,
            ext=request.package.default_extensions if request.ext is None else request.ext,
            python=request.python or "",
            torch=str(request.torch),
            plan=(f"to download: {environment.download}", later),
        )
    resolved = resolve(request, environment, caches)
    spec, interpreter = resolved.spec, resolved.interpreter
    where = f" ({interpreter.executable})" if interpreter else ""
    heading = f"target: {spec.target}{where}", f"source: {spec.revision}"
    if entry := lookup.find(request, resolved, caches):
        hit = f"cache: hit, {entry.filename} in {entry.location}"
        result = replace(results.cached(resolved, entry), missing_from=caches.lacking(entry))
        return replace(result, plan=(*heading, hit), estimated_seconds=0)
    miss = " ".join(["cache: miss.", *lookup.explain_miss(request, spec, caches)])
    result = _planned(request, resolved, caches)
    return replace(result, plan=(*heading, miss, *result.plan))


def _planned(request: Request, resolved: Resolved, caches: Caches) -> BuildResult:
    from apex_build.pipeline.estimate import estimate
    from apex_build.pipeline.patched_copy import try_patching
    from apex_build.pipeline.plan import make_plan
    from apex_build.pipeline.preflight import preflight

    extensions = preflight(request, resolved)
    if resolved.interpreter:
        try_patching(request, resolved)
        plan = make_plan(request, resolved, resolved.interpreter, extensions)
        result = results.planned(resolved, plan)
        lines = [*plan.summary(resolved), *plan.passed_over]
    else:
        assert resolved.environment
        result = replace(results.requested(resolved), ext=extensions.names)
        lines = [
            f"to download: {resolved.environment.download}",
            "compilers: chosen once this torch's environment is set up",
        ]
    rough = estimate(request, resolved, caches.objects(), result.ext, len(result.arch))
    return replace(result, plan=(*lines, *rough.lines()), estimated_seconds=rough.seconds)
