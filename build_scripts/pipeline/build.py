"""A build from start to finish. Start reading here."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from apex_build.cache import Caches
from apex_build.core.events import Step, listening, notify
from apex_build.core.target import Interpreter
from apex_build.pipeline import results
from apex_build.pipeline.lookup import explain_miss, look_up
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import Resolved, managed_environment, resolve
from apex_build.pipeline.results import BuildResult, StepTimer
from apex_build.pipeline.validate import require_writable_out, validate


def build(request: Request) -> BuildResult:
    """Get the wheel from a cache or by building it. A dry run stops before the downloads."""
    require_writable_out(request)
    timer = StepTimer()
    with listening(timer.record):
        return replace(_run(request, download_only=False), seconds=timer.stop())


def download(request: Request) -> BuildResult:
    """Run a build up to the compiling, even if the wheel is cached."""
    return _run(replace(request, rebuild=True), download_only=True)


def _run(request: Request, *, download_only: bool) -> BuildResult:
    validate(request)
    environment = managed_environment(request)
    if request.dry_run and environment and not environment.is_target_known:
        return results.before_resolving(request, environment)

    caches = Caches.open(request.cache, offline=request.offline)
    resolved = resolve(request, environment, caches)
    if hit := look_up(resolved, caches):
        return _deliver(hit, resolved, caches)
    miss = explain_miss(resolved, caches)

    # Imported only now, so that a cache hit does not pay for them.
    from apex_build.core.scratch import scratch
    from apex_build.pipeline.build_wheel import build_wheel, store_wheel
    from apex_build.pipeline.plan import make_plan
    from apex_build.pipeline.preflight import preflight
    from apex_build.pipeline.prepare import prepare

    extensions = preflight(resolved)
    if request.dry_run and not resolved.interpreter:
        return results.before_planning(resolved, extensions, miss)
    plan = make_plan(resolved, extensions)
    if request.dry_run:
        return results.after_planning(plan, miss)

    with nullcontext() if download_only else caches.lease(resolved.spec):
        # Another process may have built it while this one waited for the lease.
        if not (result := look_up(resolved, caches, other_releases=False)):
            with scratch() as root:
                prepared = prepare(plan, root, None if download_only else caches.objects())
                if download_only:
                    return results.after_preparing(prepared, caches)
                wheel = build_wheel(prepared, caches)
                result = store_wheel(wheel, prepared, caches)
    return _deliver(result, resolved, caches)


def _deliver(result: BuildResult, resolved: Resolved, caches: Caches) -> BuildResult:
    """Save what the ref meant, for machines without git, and install the wheel if asked."""
    request, interpreter = resolved.request, resolved.interpreter
    if result.wheel and resolved.source.name:
        caches.save_ref(*resolved.source.name, resolved.spec.revision)
    if result.wheel and request.install and interpreter:
        notify(Step("install", f"Installing into {interpreter.executable}"))
        _install(result.wheel, interpreter, request)
    return result


def _install(wheel: Path, interpreter: Interpreter, request: Request) -> None:
    from apex_build.builder.install import Installer
    from apex_build.packages.apex.installing import ApexInstaller

    installer = Installer(request.profile.name) if request.profile.is_generic else ApexInstaller()
    installer.install(wheel, interpreter, request.source, offline=request.offline)
