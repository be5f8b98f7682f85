"""The order of a build's steps.

    resolve -> look up --hit--> wheel
                  `miss: plan -> lease -> prepare -> produce -> store -> wheel

What only a miss needs is imported there, so that a hit stays quick.
"""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from apex_build.cache import Caches
from apex_build.core import home
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Caution, Detail, Note, Notify, Step, ignore
from apex_build.core.request import Request
from apex_build.pipeline import results
from apex_build.pipeline.plan import Plan, choose_extensions, make_plan, name_of
from apex_build.pipeline.preflight import rehearse_patches, require_possible
from apex_build.pipeline.resolve import Resolved, managed_interpreter, resolve
from apex_build.pipeline.results import BuildResult
from apex_build.pipeline.validate import require_valid
from apex_build.toolchain.python import environments


def build(request: Request, notify: Notify) -> BuildResult:
    clock = results.Clock(notify)
    result = _build(request, clock.notify)
    return replace(result, seconds=clock.stop())


def download(request: Request, notify: Notify) -> BuildResult:
    """Do all of a build but the compiling, whether or not the cache has its wheel."""
    from apex_build.builder.workspace import scratch
    from apex_build.pipeline.prepare import prepare

    caches = Caches.open(request.caches, offline=request.offline, notify=notify)
    resolved = resolve(request, caches, notify)
    plan, log = _plan(resolved, notify), home.new_log()
    with scratch() as root:
        prepared = prepare(plan, root, log, notify)
    recipe = prepared.recipe
    for name, reason in recipe.left_out.items():
        notify(Caution(f"The build will leave out {name}: {reason}"))
    return replace(
        results.planned(resolved, plan),
        cache="hit" if caches.find(plan.spec) else "miss",
        ext=recipe.extensions,
        left_out=recipe.left_out,
        patches=prepared.rules,
        log=log,
    )


def _build(request: Request, notify: Notify) -> BuildResult:
    out = Path(os.path.expanduser(request.out)).absolute()
    _require_writable(out)
    if request.dry_run and (download := _download_that_comes_first(request)):
        return results.unforeseeable(request, download)
    caches = Caches.open(request.caches, offline=request.offline, notify=notify)
    resolved = resolve(request, caches, notify)
    if request.dry_run:
        return _dry_run(resolved, caches, notify)
    result = _from_cache(resolved, caches, out, notify) or _afresh(resolved, caches, out, notify)
    if resolved.source.name:
        caches.save_ref(*resolved.source.name, resolved.spec.revision)
    if request.install and result.wheel and resolved.interpreter:
        from apex_build.apex.install import install

        notify(Step("install", f"Installing into {resolved.interpreter.executable}"))
        install(result.wheel, resolved.interpreter, offline=request.offline, notify=notify)
    return result


def _download_that_comes_first(request: Request) -> str | None:
    """The environment of a --torch that our tables know too little about."""
    require_valid(request)
    if request.torch and not environments.predicted_target(request):
        return environments.still_to_download(request)
    return None


def _from_cache(
    resolved: Resolved, caches: Caches, out: Path, notify: Notify
) -> BuildResult | None:
    if resolved.request.rebuild or not (found := caches.fetch(resolved.spec, out)):
        return None
    entry, wheel = found
    notify(Step("cache", f"Found in the cache {entry.location}"))
    for name, reason in entry.record.left_out.items():
        notify(Caution(f"Left out {name} (--rebuild tries again): {reason}"))
    return replace(results.cached(resolved, entry), wheel=wheel)


def _afresh(resolved: Resolved, caches: Caches, out: Path, notify: Notify) -> BuildResult:
    from apex_build.apex.install import require_writable

    request = resolved.request
    if request.cache_only:
        raise _miss(resolved, caches)
    if request.install and resolved.interpreter:
        require_writable(resolved.interpreter)
    for line in () if request.rebuild else caches.explain_miss(resolved.spec):
        notify(Note(line))
    plan = _plan(resolved, notify)
    resolved = replace(resolved, spec=plan.spec)
    with caches.lease(plan.spec):
        built_meanwhile = _from_cache(resolved, caches, out, notify)
        return built_meanwhile or _make(resolved, plan, caches, out, notify)


def _plan(resolved: Resolved, notify: Notify) -> Plan:
    interpreter = resolved.interpreter
    if not interpreter:
        require_possible(resolved)
        choose_extensions(resolved.spec, resolved.source.check_out(), ignore)
        if environments.still_to_download(resolved.request):
            rehearse_patches(resolved)
        notify(Step("environment", f"Setting up torch {resolved.spec.target.torch}"))
        interpreter = managed_interpreter(resolved.request, notify)
        spec = replace(resolved.spec, target=interpreter.target, runtime=interpreter.runtime)
        resolved = replace(resolved, spec=spec)
    plan = make_plan(resolved, interpreter, notify)
    if not resolved.request.dry_run:
        notify(Step("plan", f"Building apex for {_name_target(resolved)}"))
        for line in (f"source: {name_of(plan.checkout.revision)}", *plan.account()):
            notify(Note(line))
        for line in plan.passed_over:
            notify(Detail(line))
    return plan


def _make(resolved: Resolved, plan: Plan, caches: Caches, out: Path, notify: Notify) -> BuildResult:
    from apex_build.builder.workspace import scratch
    from apex_build.pipeline.build_wheel import produce
    from apex_build.pipeline.prepare import prepare

    log = home.new_log()
    with scratch() as root:
        product = produce(plan, prepare(plan, root, log, notify), notify)
        notify(Step("store", "Caching it"))
        try:
            with home.replacing(out / product.wheel.name) as partial:
                shutil.copyfile(product.wheel, partial)
        finally:  # if --out has filled up, the wheel is not lost with it
            caches.store(product.wheel, product.record, product.checks)
    result = results.recorded(resolved, product.record, product.checks)
    return replace(result, wheel=out / product.wheel.name, compiled=product.compiler_runs, log=log)


def _dry_run(resolved: Resolved, caches: Caches, notify: Notify) -> BuildResult:
    request, spec = resolved.request, resolved.spec
    heading = [f"target: {_name_target(resolved)}", f"source: {name_of(spec.revision)}"]
    if not request.rebuild and (entry := caches.find(spec)):
        hit = f"cache: hit, {entry.filename} in {entry.location}"
        return replace(results.cached(resolved, entry), plan=(*heading, hit))
    if request.cache_only:
        raise _miss(resolved, caches)
    rehearse_patches(resolved)
    heading.append(" ".join(["cache: miss.", *caches.explain_miss(spec)]))
    if not resolved.interpreter:
        require_possible(resolved)
        extensions = choose_extensions(spec, resolved.source.check_out(), notify)
        if download := environments.still_to_download(request):
            heading.append(f"to download: {download}")
        later = "compilers: chosen once this torch's environment is set up"
        return replace(results.requested(resolved), ext=extensions, plan=(*heading, later))
    plan = _plan(resolved, notify)
    return replace(
        results.planned(resolved, plan), plan=(*heading, *plan.account(), *plan.passed_over)
    )


def _miss(resolved: Resolved, caches: Caches) -> UnsupportedError:
    return UnsupportedError(
        "cache-miss",
        "No cached wheel serves this request, and --cache-only forbids building one.",
        "Run the same command without --cache-only where there is a compiler.",
        tuple(caches.explain_miss(resolved.spec, thorough=True)),
    )


def _name_target(resolved: Resolved) -> str:
    target, interpreter = resolved.spec.target, resolved.interpreter
    where = f" ({interpreter.executable})" if interpreter else ""
    return f"torch {target.torch} on Python {target.python}{where}"


def _require_writable(out: Path) -> None:
    """Tried, not asked: os.access is wrong for root and on many network filesystems."""
    try:
        existing = next(path for path in (out, *out.parents) if path.exists() or path.is_symlink())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        cause = f"--out {out} cannot be written to: {error.strerror}."
        raise InputError("out-unwritable", cause, "Give a folder that you can write to.") from error
