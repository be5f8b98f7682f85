"""All that comes before compiling: a patched copy of the tree, its tools, and its Recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from apex_build.apex.extensions import with_dependencies
from apex_build.apex.patching import patch, require_syntax_after
from apex_build.builder.introspect import describe
from apex_build.builder.recipe import Recipe
from apex_build.builder.submodules import Supplier
from apex_build.builder.wheel_writer import requirements
from apex_build.builder.workspace import Workspace, create_workspace
from apex_build.core.arch import arch_list
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, Notify, Step
from apex_build.core.record import AppliedRule
from apex_build.core.toolchain import Toolchain
from apex_build.pipeline.plan import Plan
from apex_build.source import user_patches
from apex_build.source.locate import Checkout
from apex_build.source.user_patches import UserPatch
from apex_build.toolchain import compilers as toolchain
from apex_build.toolchain.python import build_requires

_FIRST_ZIP_SECOND = 315_532_800


@dataclass(frozen=True)
class Prepared:
    workspace: Workspace
    recipe: Recipe
    rules: tuple[AppliedRule, ...]


def prepare(plan: Plan, root: Path, log: Path, notify: Notify) -> Prepared:
    """After this, the build needs no network."""
    notify(Step("patch", "Patching a copy of the source"))
    rules = patch_copy(plan.checkout, plan.patches, root / "src", plan.relaxes_cuda_check, notify)
    workspace = _equip(plan, root, log, notify)
    notify(Step("describe", "Asking setup.py what to build"))
    recipe = describe(workspace, plan.extensions)
    supplier = Supplier(workspace, plan.checkout, plan.request.offline, notify)
    recipe = leave_out(recipe, {**supplier.supply(recipe), **recipe.left_out}, plan)
    recipe = recipe.without(plan.left_out)
    for module in recipe.modules:
        if module.archs and module.archs != plan.archs:
            notify(Caution(f"{module.name} is built for {arch_list(module.archs)}: its own limit."))
    needs = requirements(recipe, workspace.tree, plan.spec.target)
    build_requires.provide(
        plan.interpreter, needs, offline=plan.request.offline, notify=notify, log=log
    )
    return Prepared(workspace, recipe, rules)


def patch_copy(
    checkout: Checkout, own: Sequence[UserPatch], tree: Path, relax_cuda: bool, notify: Notify
) -> tuple[AppliedRule, ...]:
    checkout.copy_to(tree)
    report = patch(tree, allow_cuda_minor_mismatch=relax_cuda)
    if applied := [result.rule for result in report.results if result.files]:
        notify(Note(f"rules applied: {', '.join(applied)}"))
    for result in report.results:
        for place in result.unmatched:
            notify(Caution(f"The rule {result.rule} could not repair {place}"))
    uncopied = [path.name for path in checkout.tree.iterdir() if not (tree / path.name).exists()]
    for user_patch in own:
        user_patches.apply(user_patch, tree, uncopied)
        require_syntax_after(user_patch.path, tree, user_patch.files_in(tree))
        notify(Note(f"applied {user_patch.path}"))
    return tuple(AppliedRule(r.rule, r.status, r.files) for r in report.results)


def leave_out(recipe: Recipe, reasons: dict[str, str], plan: Plan) -> Recipe:
    """Drop these extensions and those that depend on them, if `all` is what asked for them."""
    for name, reason in reasons.items():
        if name not in plan.optional:
            raise UnsupportedError(
                "extension-unavailable",
                f"{name} cannot be built: {reason.rstrip('.')}.",
                "Remove the cause, choose another --ref, or leave it out of --ext.",
            )
    dependants = {
        name: f"it needs {needed}, which is left out"
        for name in (recipe.extensions if reasons else ())
        for needed in with_dependencies([name], plan.checkout.tree)
        if needed in reasons
    }
    return recipe.without({**dependants, **reasons})


def _equip(plan: Plan, root: Path, log: Path, notify: Notify) -> Workspace:
    interpreter, offline = plan.interpreter, plan.request.offline
    compilers = Toolchain()
    if plan.compilers:
        if plan.compilers.downloads:
            notify(Step("download", "Fetching compilers"))
        compilers = toolchain.provide(
            plan.compilers, interpreter, offline=offline, notify=notify, log=log
        )
    needs = build_requires.provide(
        interpreter, build_requires.BUILD_NEEDS, offline=offline, notify=notify, log=log
    )
    date = max(plan.checkout.revision.committed_at or 0, _FIRST_ZIP_SECOND)
    return create_workspace(
        root, interpreter, compilers, plan.archs, overlays=needs, source_date=date, log=log
    )
