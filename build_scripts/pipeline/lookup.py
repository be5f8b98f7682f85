"""Asks the caches for a wheel that serves the Spec."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from apex_build.cache import Caches, Entry
from apex_build.cache.match import is_same_release
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, Step, notify
from apex_build.core.record import Record
from apex_build.pipeline import results
from apex_build.pipeline.resolve import Resolved
from apex_build.pipeline.results import BuildResult

_OTHER_RELEASE = "Another release of apex-build made this wheel"
_OUTDATED = f"{_OTHER_RELEASE}. A run without --cache-only brings it up to date."


def look_up(
    resolved: Resolved, caches: Caches, *, other_releases: bool = True
) -> BuildResult | None:
    """Copy the best cached wheel to --out; a dry run only names it. None is a miss.

    A wheel from another release of apex-build serves --cache-only. Otherwise it serves only if a
    build would come out the same.
    """
    request, spec = resolved.request, resolved.spec
    if request.rebuild:
        return None

    @cache
    def patched_digest(relax_cuda_check: bool) -> str:
        from apex_build.pipeline.patched_copy import try_patching

        return try_patching(resolved, relax_cuda_check=relax_cuda_check)

    def accepts(record: Record) -> bool:
        if request.cache_only:
            return True
        is_comparable = record.builder in spec.builders and not request.dry_run
        return is_comparable and record.patched == patched_digest(record.cuda_check_relaxed)

    accept = accepts if other_releases else None
    if request.dry_run:
        entry = caches.find(spec, accept)
        if entry and not is_same_release(entry.record, spec):
            notify(Caution(_OUTDATED))
        return results.cached(resolved, entry) if entry else None
    if not (found := caches.fetch(spec, request.out_folder, accept)):
        return None
    entry, wheel = found
    notify(Step("cache", f"Found in the cache {entry.location}"))
    if not is_same_release(entry.record, spec):
        _use_other_release(entry, wheel, resolved, caches)
    for name, reason in entry.record.left_out.items():
        notify(Caution(f"Left out {name} (--rebuild tries again): {reason}"))
    return results.cached(resolved, entry)


def _use_other_release(entry: Entry, wheel: Path, resolved: Resolved, caches: Caches) -> None:
    if resolved.request.cache_only:
        notify(Caution(_OUTDATED))
    else:
        notify(Note(f"{_OTHER_RELEASE}, from the same patched source."))
        # Filed under today's rules too, so that the next run need not patch to find that out.
        caches.store(wheel, replace(entry.record, rules=resolved.spec.rules), entry.checks)


def explain_miss(resolved: Resolved, caches: Caches) -> list[str]:
    """Say how the nearest cached wheel differs. Under --cache-only, that is an error."""
    request, spec = resolved.request, resolved.spec
    if request.cache_only:
        raise UnsupportedError(
            "cache-miss",
            "No cached wheel serves this request, and --cache-only forbids building one.",
            "Run the same command without --cache-only where there is a compiler.",
            tuple(caches.explain_miss(spec, thorough=True)),
        )
    lines = [] if request.rebuild else caches.explain_miss(spec)
    for line in () if request.dry_run else lines:
        notify(Note(line))
    return lines
