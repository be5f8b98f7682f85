"""Asks the caches for a wheel that serves the Spec."""

from collections.abc import Iterator
from dataclasses import replace

from apex_build.cache import Caches, Entry
from apex_build.cache.match import is_same_release
from apex_build.core.arch import arch_list
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Step, notify
from apex_build.core.record import Record
from apex_build.core.spec import Spec
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import Resolved

_OUTDATED = "Another release of apex-build made this wheel. Without --cache-only, it is made anew."


def find(request: Request, resolved: Resolved, caches: Caches) -> Entry | None:
    """Name the best cached wheel. One from another release serves only --cache-only."""
    for spec in _specs(request, resolved):
        if entry := caches.find(spec, any_release=request.cache_only):
            return _with_warning(entry, spec)
    return None


def fetch(request: Request, resolved: Resolved, caches: Caches) -> Entry | None:
    """Copy the wheel that `find` would name to --out, or the next best if that is damaged."""
    for spec in _specs(request, resolved):
        if found := caches.fetch(spec, request.out_folder, any_release=request.cache_only):
            entry = found[0]
            notify(Step("cache", f"Found in the cache {entry.location}"))
            for name, reason in entry.record.left_out.items():
                notify(Caution(f"Left out {name} (--rebuild tries again): {reason}"))
            for module in entry.record.modules:
                if module.archs and any(
                    gpu.capability < module.archs[0].capability for gpu in spec.archs or ()
                ):
                    notify(
                        Caution(
                            f"{module.name} is built for {arch_list(module.archs)}: its own limit."
                        )
                    )
            return _with_warning(entry, spec)
    return None


def explain_miss(request: Request, spec: Spec, caches: Caches) -> list[str]:
    """Say why no cached wheel serves. Under --cache-only, that is an error."""
    if request.cache_only:
        raise UnsupportedError(
            "cache-miss",
            "No cached wheel serves this request, and --cache-only forbids building one.",
            "Run the same command without --cache-only where there is a compiler.",
            tuple(caches.explain_miss(spec, must_exist=True)),
        )
    return (
        ["--rebuild passes over cached wheels."] if request.rebuild else caches.explain_miss(spec)
    )


def _specs(request: Request, resolved: Resolved) -> Iterator[Spec]:
    """Yield what to look for: the Spec, then as earlier releases would have filed its wheel."""
    spec = resolved.spec
    if not request.rebuild:
        yield spec
    if not request.cache_only:
        return
    if spec.env:
        yield (spec := replace(spec, env=request.variables))  # values, in place of their digests
    if digest := request.package.earlier_digest(resolved.source):
        # Today's digest of another tree may be the same, so today's wheels must not answer.
        earlier = replace(spec.revision, digest=digest)
        yield replace(spec, revision=earlier, broken_conditions=_is_todays)


def _is_todays(record: Record) -> list[str]:
    return ["is of another source"] * (record.revision.digest_version != 1)


def _with_warning(entry: Entry, spec: Spec) -> Entry:
    if not is_same_release(entry.record, spec):
        notify(Caution(_OUTDATED))
    return entry
