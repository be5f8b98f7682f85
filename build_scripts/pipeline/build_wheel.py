"""Compiles, packs, verifies and stores the wheel."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from apex_build.builder.engines import EngineName, fast, reference
from apex_build.builder.recipe import Recipe
from apex_build.builder.verification.checks import verify_wheel
from apex_build.builder.verification.elf import runtime_needs
from apex_build.builder.verification.unpacked import extension_modules
from apex_build.builder.wheel_writer import complete_own_wheel, pack, requirements
from apex_build.builder.workspace import Workspace
from apex_build.cache import Caches
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, Step, notify
from apex_build.core.files import atomic_write
from apex_build.core.profile import ALL_EXTENSIONS
from apex_build.core.record import BuiltModule, Check, Record, Verdict
from apex_build.core.text import counted
from apex_build.packages.apex.profile import APEX
from apex_build.pipeline import identity, results
from apex_build.pipeline.failures import diagnosing, verification_error
from apex_build.pipeline.prepare import Prepared
from apex_build.pipeline.results import BuildResult
from apex_build.toolchain.compilers.host import fingerprint


@dataclass(frozen=True)
class Wheel:
    path: Path  # still in the workspace
    record: Record
    checks: tuple[Check, ...]
    compiler_runs: int


def build_wheel(prepared: Prepared, caches: Caches) -> Wheel:
    """With `--ext all`, pack again without each optional extension that fails to import."""
    plan, workspace = prepared.plan, prepared.workspace
    engine = _choose_engine(plan.resolved.request.engine, prepared.recipe)
    with diagnosing(workspace):
        recipe, runs = _compile(engine, prepared, caches)
    while True:
        notify(Step("pack", "Packing the wheel"))
        record = _record(prepared, recipe, engine)
        path = _pack(workspace, recipe, record)
        notify(Step("verify", "Verifying it"))
        verdict = verify_wheel(
            path,
            workspace.profile,
            plan.interpreter,
            archs=plan.archs,
            extensions=record.extensions,
            offline=plan.resolved.request.offline,
            log=workspace.log,
        )
        if verdict.ok:
            break
        unimportable = _unimportable(verdict, recipe)
        if not unimportable.keys() & plan.extensions.optional:
            raise verification_error(verdict, workspace)
        recipe = _discard(unimportable, recipe, prepared)
    for name, reason in recipe.left_out.items():
        notify(Caution(f"Left out {name}: {reason}"))
    return Wheel(path, record, verdict.checks, runs)


def store_wheel(wheel: Wheel, prepared: Prepared, caches: Caches) -> BuildResult:
    """Copy the wheel to --out and into the cache."""
    resolved = prepared.plan.resolved
    copy = resolved.request.out_folder / wheel.path.name
    notify(Step("store", "Caching it"))
    try:
        with atomic_write(copy) as partial:
            shutil.copyfile(wheel.path, partial)
    finally:  # if --out has filled up, the wheel is not lost with it
        caches.store(wheel.path, wheel.record, wheel.checks)
    result = results.recorded(resolved, wheel.record, wheel.checks)
    return replace(result, wheel=copy, compiled=wheel.compiler_runs, log=prepared.workspace.log)


def _pack(workspace: Workspace, recipe: Recipe, record: Record) -> Path:
    profile, built, tree = workspace.profile, workspace.built, workspace.tree
    if profile.is_generic:
        return complete_own_wheel(workspace, record)
    requires = requirements(recipe, workspace)
    return pack(profile, built, tree, record, version=recipe.version, requires=requires)


def _choose_engine(asked: EngineName | None, recipe: Recipe) -> EngineName:
    if recipe.reference_only and asked == "fast":
        cause = f"The fast engine cannot build this: {recipe.reference_only}."
        raise UnsupportedError("engine-unavailable", cause, "Leave out --engine.")
    if recipe.reference_only and not asked:
        notify(Note(f"Using the reference engine, because {recipe.reference_only}."))
        return "reference"
    return asked or "fast"


def _compile(engine: EngineName, prepared: Prepared, caches: Caches) -> tuple[Recipe, int]:
    """Return what was compiled, and the number of compiler runs."""
    plan, recipe, workspace = prepared.plan, prepared.recipe, prepared.workspace
    if recipe.modules:
        files = sum(len(module.sources) for module in recipe.modules)
        what = f"{counted(len(recipe.modules), 'module')} from {counted(files, 'file')}"
        notify(Step("compile", f"Compiling {what} with the {engine} engine"))
        notify(Note(f"log: {workspace.log}"))
    if engine == "reference":
        return recipe, reference.compile_recipe(recipe, workspace, plan.jobs).runs
    objects, optional = caches.objects(), plan.extensions.optional
    compiled = fast.compile_recipe(recipe, workspace, plan.jobs, objects, optional)
    return _discard(compiled.failed, recipe, prepared), compiled.runs


def _unimportable(verdict: Verdict, recipe: Recipe) -> dict[str, str]:
    """Return the extension whose module failed to import, with the reason."""
    name = verdict.failed_import or ""
    owners = {module.name: module.extension for module in recipe.modules}
    extension = owners.get(name) or APEX.extension_for(name)
    if not extension or extension not in recipe.extensions:
        return {}
    detail = next(check.detail for check in verdict.failed if check.name == "imports")
    return {extension: f"it does not work with this torch: {detail}"}


def _discard(reasons: dict[str, str], recipe: Recipe, prepared: Prepared) -> Recipe:
    """Leave these extensions out, and delete their compiled modules."""
    remaining = prepared.plan.extensions.leave_out(recipe, reasons)
    files = extension_modules(prepared.workspace.built)
    for module in set(recipe.modules) - set(remaining.modules):
        if module.name in files:
            files[module.name].unlink()
    return remaining


def _record(prepared: Prepared, recipe: Recipe, engine: EngineName) -> Record:
    plan, workspace, spec = prepared.plan, prepared.workspace, prepared.plan.resolved.spec
    cxx, cuda = workspace.toolchain.cxx, workspace.toolchain.cuda
    return Record(
        target=plan.interpreter.target,
        revision=plan.resolved.source.check_out().revision,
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
        cxx_digest=fingerprint(cxx) if cxx else None,
        cuda_check_relaxed=plan.relaxes_cuda_check,
        builder=identity.builder_digest(fast_engine=engine == "fast" and bool(recipe.modules)),
        patched=prepared.patched,
        package=spec.package,
        env=spec.env,
    )
