"""From a prepared workspace to a wheel that has passed its checks."""

from dataclasses import dataclass
from pathlib import Path

from apex_build.apex import revisions
from apex_build.builder.engines import fast, reference
from apex_build.builder.recipe import Recipe
from apex_build.builder.verification.checks import verify_wheel
from apex_build.builder.verification.elf import runtime_needs
from apex_build.builder.verification.execution import failed_import
from apex_build.builder.verification.unpacked import extension_modules
from apex_build.builder.wheel_writer import pack, requirements
from apex_build.builder.workspace import Workspace
from apex_build.core.errors import ApexBuildError, Finding, UnsupportedError
from apex_build.core.events import Caution, Note, Notify, Step
from apex_build.core.record import BuiltModule, Check, Record, Verdict
from apex_build.core.request import ALL_EXTENSIONS, EngineName
from apex_build.core.text import counted
from apex_build.pipeline.failures import explained
from apex_build.pipeline.plan import Plan
from apex_build.pipeline.prepare import Prepared, leave_out


@dataclass(frozen=True)
class Product:
    wheel: Path  # still in the workspace
    record: Record
    checks: tuple[Check, ...]
    compiler_runs: int


def produce(plan: Plan, prepared: Prepared, notify: Notify) -> Product:
    workspace = prepared.workspace
    engine = _choose_engine(plan, prepared.recipe, notify)
    recipe, runs = _compile(engine, plan, prepared, notify)
    while True:
        notify(Step("pack", "Packing the wheel"))
        record = _record(plan, prepared, recipe, engine)
        requires = requirements(recipe, workspace.tree, record.target)
        wheel = pack(
            workspace.built, workspace.tree, record, base_version=recipe.version, requires=requires
        )
        verdict = _verify(wheel, record, plan, workspace, notify)
        if verdict.ok:
            break
        if not (unfit := _unimportable(verdict, recipe, plan)):
            raise _rejection(verdict, workspace)
        recipe = _discard(recipe, unfit, plan, workspace)
    for name, reason in recipe.left_out.items():
        notify(Caution(f"Left out {name}: {reason}"))
    return Product(wheel, record, verdict.checks, runs)


def _verify(
    wheel: Path, record: Record, plan: Plan, workspace: Workspace, notify: Notify
) -> Verdict:
    notify(Step("verify", "Verifying it"))
    return verify_wheel(
        wheel,
        plan.interpreter,
        archs=plan.archs,
        extensions=record.extensions,
        offline=plan.request.offline,
        notify=notify,
        log=workspace.log,
    )


def _unimportable(verdict: Verdict, recipe: Recipe, plan: Plan) -> dict[str, str]:
    """The extension that failed to import, with the reason, if `all` may leave it out."""
    owners = {module.name: module.extension for module in recipe.modules}
    for check in verdict.failed:
        if name := failed_import(check):
            extension = owners.get(name) or revisions.extension_for(name) or ""
            if extension in plan.optional and extension in recipe.extensions:
                return {extension: f"it does not work with this torch: {check.detail}"}
    return {}


def _discard(recipe: Recipe, reasons: dict[str, str], plan: Plan, workspace: Workspace) -> Recipe:
    remaining = leave_out(recipe, reasons, plan)
    files = extension_modules(workspace.built)
    for module in set(recipe.modules) - set(remaining.modules):
        if module.name in files:
            files[module.name].unlink()
    return remaining


def _choose_engine(plan: Plan, recipe: Recipe, notify: Notify) -> EngineName:
    asked = plan.request.engine
    if recipe.reference_only and asked == "fast":
        cause = f"The fast engine cannot build this: {recipe.reference_only}."
        raise UnsupportedError("engine-unavailable", cause, "Leave out --engine.")
    if recipe.reference_only and not asked:
        notify(Note(f"Using the reference engine, because {recipe.reference_only}."))
        return "reference"
    return asked or "fast"


def _compile(
    engine: EngineName, plan: Plan, prepared: Prepared, notify: Notify
) -> tuple[Recipe, int]:
    recipe, workspace = prepared.recipe, prepared.workspace
    if recipe.modules:
        files = sum(len(module.sources) for module in recipe.modules)
        what = f"{counted(len(recipe.modules), 'module')} from {counted(files, 'file')}"
        notify(Step("compile", f"Compiling {what} with the {engine} engine"))
        notify(Note(f"log: {workspace.log}"))
    if engine == "reference":
        return recipe, reference.compile_recipe(recipe, workspace, plan.jobs, notify).runs
    compiled = fast.compile_recipe(recipe, workspace, plan.jobs, notify, plan.optional)
    return _discard(recipe, compiled.failed, plan, workspace), compiled.runs


def _record(plan: Plan, prepared: Prepared, recipe: Recipe, engine: EngineName) -> Record:
    spec, workspace = plan.spec, prepared.workspace
    cxx, cuda = workspace.toolchain.cxx, workspace.toolchain.cuda
    return Record(
        target=spec.target,
        revision=plan.checkout.revision,
        rules=spec.rules,
        patches=prepared.rules,
        user_patches=spec.user_patches,
        extensions=recipe.extensions,
        left_out=recipe.left_out,
        all_extensions=ALL_EXTENSIONS in spec.extensions,
        archs=plan.archs,
        all_archs=spec.archs is None,
        modules=tuple(
            BuiltModule(m.name, m.extension, m.archs, m.own_flags) for m in recipe.modules
        ),
        needs=runtime_needs(extension_modules(workspace.built).values()),
        engine=engine,
        nvcc=cuda.version if cuda else None,
        cxx=f"{cxx.family} {cxx.version}" if cxx else None,
        cuda_check_relaxed=plan.relaxes_cuda_check,
    )


def _rejection(verdict: Verdict, workspace: Workspace) -> ApexBuildError:
    evidence = tuple(f"{check.name}: {check.detail}" for check in verdict.failed)
    failure = Finding(
        "verification-failed",
        "The wheel failed its checks, so it was not kept.",
        "Correct it (--patch FILE applies a diff), or try another --ref or --engine reference.",
        evidence,
    )
    # An undefined symbol usually means that torch has changed since the build, but not this soon.
    return explained(failure, "\n".join(evidence), workspace, ruled_out=["abi-mismatch"])
