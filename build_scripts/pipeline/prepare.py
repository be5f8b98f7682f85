"""Everything before the compiling: a patched copy of the tree, its tools, and its Recipe."""

from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.introspect import describe
from apex_build.builder.recipe import Recipe
from apex_build.builder.submodules import fetch_submodules, missing_headers
from apex_build.builder.wheel_writer import requirements
from apex_build.builder.workspace import Workspace, create_workspace
from apex_build.cache.objects import Objects
from apex_build.core import home
from apex_build.core.arch import arch_list
from apex_build.core.events import Caution, Step, notify
from apex_build.core.record import AppliedRule
from apex_build.core.toolchain import Toolchain
from apex_build.packages import tree as package
from apex_build.pipeline.failures import diagnosing
from apex_build.pipeline.patched_copy import patch_copy
from apex_build.pipeline.plan import Plan
from apex_build.source import content
from apex_build.toolchain.compilers.provision import provide
from apex_build.toolchain.python import build_requires

_FIRST_ZIP_SECOND = 315_532_800


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    workspace: Workspace
    recipe: Recipe
    rules: tuple[AppliedRule, ...]
    patched: str  # the digest of the tree after the rules and --patch


def prepare(plan: Plan, root: Path, objects: Objects | None) -> Prepared:
    """Fill the scratch folder `root`. After this, the build needs no network."""
    resolved, offline = plan.resolved, plan.resolved.request.offline
    notify(Step("patch", "Patching a copy of the source"))
    rules = patch_copy(
        resolved, root / "src", relax_cuda_check=plan.relaxes_cuda_check, objects=objects
    )
    patched = content.digest(root / "src")
    workspace = _set_up_workspace(plan, root)

    notify(Step("describe", "Asking setup.py what to build"))
    with diagnosing(workspace):
        recipe = describe(workspace, plan.extensions.names)
    if workspace.profile.is_generic:
        package.require_extensions(recipe, workspace.profile, workspace.tree)
    checkout = resolved.source.check_out()
    unfetched = fetch_submodules(recipe, workspace, checkout, offline=offline)
    obstacles = {**missing_headers(recipe, workspace), **unfetched, **recipe.left_out}
    recipe = plan.extensions.leave_out(recipe, obstacles)
    for module in recipe.modules:
        if module.archs and module.archs != plan.archs:
            notify(Caution(f"{module.name} is built for {arch_list(module.archs)}: its own limit."))

    needs = requirements(recipe, workspace)
    build_requires.provide(plan.interpreter, needs, offline=offline, log=workspace.log)
    return Prepared(plan, workspace, recipe, rules, patched)


def _set_up_workspace(plan: Plan, root: Path) -> Workspace:
    """Fetch the compilers and build requirements that are missing, and link them into `root`."""
    interpreter, offline, log = plan.interpreter, plan.resolved.request.offline, home.new_log()
    toolchain = Toolchain()
    if plan.compilers:
        if plan.compilers.downloads:
            notify(Step("download", "Fetching compilers"))
        toolchain = provide(plan.compilers, interpreter, offline=offline, log=log)
    profile = plan.resolved.request.profile
    own_needs = package.build_requirements(root / "src") if profile.is_generic else []
    overlays = build_requires.provide(
        interpreter, [*own_needs, *build_requires.BUILD_NEEDS], offline=offline, log=log
    )
    date = max(plan.resolved.source.check_out().revision.committed_at or 0, _FIRST_ZIP_SECOND)
    return create_workspace(
        root,
        profile,
        interpreter,
        toolchain,
        plan.archs,
        overlays=overlays,
        source_date=date,
        log=log,
    )
