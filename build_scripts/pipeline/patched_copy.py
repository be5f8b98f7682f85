"""Copies the source tree, and applies the rules and --patch to the copy."""

import glob
import hashlib
import json
from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from apex_build.cache.objects import Objects
from apex_build.core.events import Caution, Note, ignore, listening, notify
from apex_build.core.record import AppliedRule
from apex_build.core.scratch import scratch
from apex_build.core.spec import Revision
from apex_build.patcher.report import PatchReport, RuleResult
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import Resolved
from apex_build.source import extras, history, user_patches
from apex_build.source.content import Tree


@dataclass(frozen=True)
class Copy:
    tree: Path
    revision: Revision  # of what was copied, in case the folder has been edited since it was hashed
    extras: dict[str, str]  # those that it has, each with its fingerprint


@dataclass(frozen=True)
class PatchedCopy(Copy):
    rules: tuple[AppliedRule, ...]
    digest: str  # after the rules and --patch


def copy_source(
    request: Request, resolved: Resolved, tree: Path, looked_for: Collection[str] = ()
) -> Copy:
    checkout = resolved.source.check_out()
    checkout.tree.copy(tree)
    copied = Tree(tree, is_whole=True).digest()
    found = extras.find(checkout, {*looked_for, *patched_paths(resolved)})
    extras.copy(checkout, found, tree, offline=request.offline)
    is_edited = checkout.revision.edited or extras.are_edits(checkout, found)
    is_edited |= copied != checkout.revision.digest
    revision = replace(
        checkout.revision, digest=copied, edited=is_edited and bool(checkout.revision.commit)
    )
    return Copy(tree, revision, found)


def patch_copy(
    request: Request,
    resolved: Resolved,
    copy: Copy,
    *,
    relax_cuda_check: bool,
    objects: Objects | None = None,
) -> PatchedCopy:
    """Apply the rules and --patch. The rules take seconds, so their work is kept in `objects`."""
    checkout, package, spec = resolved.source.check_out(), request.package, resolved.spec
    tree, subdirectory = copy.tree, copy.revision.subdirectory
    patch = partial(package.patch, relax_cuda_check=relax_cuda_check, subdirectory=subdirectory)
    inputs = copy.revision.digest, copy.extras, subdirectory, package, relax_cuda_check
    code = spec.rules, spec.builder, version("libcst")
    key = hashlib.sha256(ascii((inputs, code)).encode()).hexdigest()
    known = objects.find(key, lambda _: True) if objects else None
    stored = known[1] if known else _dumps(patch(tree))
    if objects:
        objects.keep(key, {}, stored)
    results = _restore(stored, tree)
    if applied := [result.rule for result in results if result.files]:
        notify(Note(f"rules applied: {', '.join(applied)}"))
    for result in results:
        for place in result.unmatched:
            notify(Caution(f"The rule {result.rule} could not repair {place}"))
    for user_patch in resolved.patches:
        user_patches.apply(user_patch, tree)
        package.check_patched(user_patch.path, tree, user_patch.files_in(tree))
        notify(Note(f"applied {user_patch.path}"))
    history.attach(checkout, tree)
    rules = tuple(AppliedRule(r.rule, r.status, r.files) for r in results)
    return PatchedCopy(tree, copy.revision, copy.extras, rules, Tree(tree, is_whole=True).digest())


def patched_paths(resolved: Resolved) -> set[str]:
    """Return patterns of the files that --patch changes, which may be extras."""
    paths = (path for patch in resolved.patches for path in patch.paths)
    return {glob.escape(path) for path in paths if not path.startswith(("/", ".."))}


def try_patching(request: Request, resolved: Resolved) -> None:
    """Raise if a --patch does not apply to a throwaway copy."""
    if resolved.patches:
        with scratch() as root, listening(ignore):
            copy = copy_source(request, resolved, root / "src")
            patch_copy(request, resolved, copy, relax_cuda_check=request.allow_cuda_minor_mismatch)


def _dumps(report: PatchReport) -> bytes:
    files = {change.path: change.after.decode("latin-1") for change in report.changes}
    return json.dumps([files, [astuple(result) for result in report.results]]).encode()


def _restore(stored: bytes, tree: Path) -> list[RuleResult]:
    """Write the files that the rules changed, and return each rule's result."""
    files, results = json.loads(stored)
    for name in files.keys() & Tree(tree, is_whole=True).names:
        (tree / name).write_bytes(files[name].encode("latin-1"))
    return [RuleResult(rule, status, (*done,), (*left,)) for rule, status, done, left in results]
