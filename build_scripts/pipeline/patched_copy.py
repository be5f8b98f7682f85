"""Copies the source tree, and applies the rules and --patch to the copy."""

import hashlib
import json
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

from apex_build.cache.objects import Objects
from apex_build.core.events import Caution, Note, ignore, listening, notify
from apex_build.core.record import AppliedRule
from apex_build.core.scratch import scratch
from apex_build.patcher.report import PatchReport, RuleResult
from apex_build.pipeline.resolve import Resolved
from apex_build.source import content, user_patches


def patch_copy(
    resolved: Resolved, tree: Path, *, relax_cuda_check: bool, objects: Objects | None = None
) -> tuple[AppliedRule, ...]:
    """Make the copy at `tree`. The rules take seconds, so what they did is kept in `objects`."""
    checkout, is_generic = resolved.source.check_out(), resolved.request.profile.is_generic
    rules = resolved.spec.rules, version("libcst"), is_generic, relax_cuda_check
    inputs = checkout.copy_to(tree), rules
    key = hashlib.sha256(ascii(inputs).encode()).hexdigest()
    found = objects.find(key, lambda _: True) if objects else None
    stored = found[1] if found else _dumps(_apply_rules(tree, is_generic, relax_cuda_check))
    if objects:
        objects.keep(key, {}, stored)
    results = _restore(stored, tree)

    if applied := [result.rule for result in results if result.files]:
        notify(Note(f"rules applied: {', '.join(applied)}"))
    for result in results:
        for place in result.unmatched:
            notify(Caution(f"The rule {result.rule} could not repair {place}"))
    _apply_user_patches(resolved, tree)
    return tuple(AppliedRule(r.rule, r.status, r.files) for r in results)


def try_patching(resolved: Resolved, *, relax_cuda_check: bool) -> str:
    """Patch a throwaway copy and return its digest. Raises if a --patch does not apply."""
    with scratch() as root, listening(ignore):
        patch_copy(resolved, root / "src", relax_cuda_check=relax_cuda_check)
        return content.digest(root / "src")


def _apply_rules(tree: Path, is_generic: bool, relax_cuda_check: bool) -> PatchReport:
    # Imported only now, since libcst takes long to load.
    from apex_build.packages import patching as package
    from apex_build.packages.apex import patching as apex

    if is_generic:
        return package.patch(tree)
    return apex.patch(tree, allow_cuda_minor_mismatch=relax_cuda_check)


def _dumps(report: PatchReport) -> bytes:
    files = {change.path: change.after.decode("latin-1") for change in report.changes}
    return json.dumps([files, [astuple(result) for result in report.results]]).encode()


def _restore(stored: bytes, tree: Path) -> list[RuleResult]:
    """Write the files that the rules changed, and return each rule's result."""
    files, results = json.loads(stored)
    for name in files.keys() & content.files(tree):
        (tree / name).write_bytes(files[name].encode("latin-1"))
    return [RuleResult(rule, status, (*done,), (*left,)) for rule, status, done, left in results]


def _apply_user_patches(resolved: Resolved, tree: Path) -> None:
    source = resolved.source.check_out().tree
    uncopied = [path.name for path in source.iterdir() if not (tree / path.name).exists()]
    for user_patch in resolved.patches:
        user_patches.apply(user_patch, tree, uncopied)
        if not resolved.request.profile.is_generic:
            from apex_build.packages.apex.patching import require_syntax_after

            require_syntax_after(user_patch.path, tree, user_patch.files_in(tree))
        notify(Note(f"applied {user_patch.path}"))
