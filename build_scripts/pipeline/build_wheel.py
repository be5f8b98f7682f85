"""Compiles, packs, verifies and stores the wheel."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from apex_build.builder import architectures, driver_stub, inputs
from apex_build.builder.engines import Compiled, fast
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.verification.elf import runtime_needs
from apex_build.builder.wheel_writer import Contents, pack
from apex_build.cache import Caches
from apex_build.cache.objects import Objects
from apex_build.core.errors import ToolError, UnsupportedError
from apex_build.core.events import Caution, Note, Step, notify
from apex_build.core.files import atomic_write
from apex_build.core.record import BuiltModule, Record, Verdict
from apex_build.core.spec import ALL_EXTENSIONS
from apex_build.core.text import counted
from apex_build.core.version import __version__, installed_commit
from apex_build.pipeline import results
from apex_build.pipeline.conditions import PREFIX, Conditions
from apex_build.pipeline.failures import verification_error
from apex_build.pipeline.options import Request
from apex_build.pipeline.plan import Plan
from apex_build.pipeline.prepare import Prepared, own_files
from apex_build.pipeline.resolve import Resolved
from apex_build.pipeline.results import BuildResult
from apex_build.source import extras
from apex_build.toolchain.compilers.host import fingerprint

_ELSEWHERE = re.compile(r"deps/|/(?!(proc|sys|dev)/)|[A-Za-z]:")


@dataclass(frozen=True)
class WheelBuild:
    request: Request
    resolved: Resolved
    plan: Plan
    caches: Caches
    objects: Objects

    def run(self, prepared: Prepared) -> BuildResult:
        """With `--ext all`, pack again without each optional extension that fails to import."""
        request, plan, workspace = self.request, self.plan, prepared.workspace
        compiled = self._compile(prepared)
        recipe = plan.extensions.leave_out(prepared.recipe, compiled.failed if compiled else {})
        described = (*prepared.recipe.modules, *prepared.left_out)
        left_out = [module.name for module in described if module not in recipe.modules]
        own = prepared.own_build.finish(recipe, is_built=bool(compiled), left_out=left_out)
        if recipe.is_opaque:
            recipe = self._with_found_modules(recipe, Contents.of(own))
        changed = {module.name: module for module in prepared.own_build.changed}
        while True:
            notify(Step("pack", "Packing the wheel"))
            contents = Contents.of(own).without({*described} - {*recipe.modules})
            contents = contents.with_relative_rpaths(
                recipe.modules if prepared.recipe.is_opaque else ()
            )
            modules = [_as_built(changed.get(m.name, m), contents) for m in recipe.modules]
            architectures.require_archs(
                modules, prepared.required_archs, prepared.own_build.asked_gpu
            )
            record = self._record(prepared, recipe, modules, contents, bool(compiled))
            undeclared = request.package.undeclared_requirements(recipe, workspace.tree)
            wheel = pack(contents, record, undeclared, workspace.root)
            notify(Step("verify", "Verifying it"))
            verdict = request.package.verifier().verify(
                wheel,
                plan.interpreter,
                archs=record.archs,
                driver_stub=driver_stub.path_in(workspace),
                offline=request.offline,
                log=workspace.log,
            )
            if verdict.ok:
                break
            unimportable = self._unimportable(verdict, recipe)
            if not unimportable.keys() & plan.extensions.optional:
                raise verification_error(verdict, request.package, plan.interpreter, workspace.log)
            recipe = plan.extensions.leave_out(recipe, unimportable)
        for name, reason in recipe.left_out.items():
            notify(Caution(f"Left out {name}: {reason}"))
        runs = prepared.own_build.compiled + (compiled.runs if compiled else 0)
        result = results.recorded(self.resolved, record, verdict.checks)
        copy = self._store(wheel, record, verdict)
        return replace(result, wheel=copy, compiled=runs, log=workspace.log)

    def _compile(self, prepared: Prepared) -> Compiled | None:
        """Compile with the fast engine. None leaves it to the package's own build."""
        recipe, workspace, asked = prepared.recipe, prepared.workspace, self.request.engine
        if recipe.reference_only and asked == "fast":
            cause = f"The fast engine cannot build this: {recipe.reference_only}."
            raise UnsupportedError("engine-unavailable", cause, "Leave out --engine.")
        if recipe.is_opaque:
            notify(Step("compile", f"Running its own build, as {recipe.reference_only}"))
            notify(Note(f"log: {workspace.log}"))
            return None
        if recipe.reference_only and not asked:
            notify(Note(f"Using the reference engine, because {recipe.reference_only}."))
        engine = "reference" if recipe.reference_only else asked or "fast"
        if recipe.modules:
            files = sum(len(module.sources) for module in recipe.modules)
            what = f"{counted(len(recipe.modules), 'module')} from {counted(files, 'file')}"
            notify(Step("compile", f"Compiling {what} with the {engine} engine"))
            notify(Note(f"log: {workspace.log}"))
        if engine == "reference":
            return None
        try:
            optional = self.plan.extensions.optional
            return fast.compile_recipe(recipe, workspace, self.plan.jobs, self.objects, optional)
        except ToolError as error:
            if asked or not (recipe.may_generate_more and "No such file" in error.output):
                raise
        notify(Note("Using the reference engine, because setup.py may generate a missing file."))
        return None

    def _with_found_modules(self, recipe: Recipe, contents: Contents) -> Recipe:
        """Add each library in the wheel that neither torch has compiled nor the source holds."""
        files, extension = own_files(self.resolved), min(self.plan.extensions.names, default="")
        known = {Path(str(f)).name for f in (*files, *map(contents.path_of, recipe.modules))}
        found = (
            Module(name, extension, (), (), (), (), architectures.held_by(data), file)
            for file, data in contents.files.items()
            if file.endswith((".so", ".pyd")) and Path(file).name not in known
            for name in [".".join([*Path(file).parent.parts, Path(file).name.partition(".")[0]])]
        )
        recipe = replace(recipe, modules=(*recipe.modules, *found), is_opaque=False)
        self.request.package.check_recipe(recipe, files)
        return recipe

    def _unimportable(self, verdict: Verdict, recipe: Recipe) -> dict[str, str]:
        """Return the extension whose module failed to import, with the reason."""
        name = verdict.failed_import or ""
        owners = {module.name: module.extension for module in recipe.modules}
        extension = owners.get(name) or self.request.package.extension_for(name)
        if not extension or extension not in recipe.extensions:
            return {}
        detail = next(check.detail for check in verdict.failed if check.name == "imports")
        return {extension: f"it does not work with this torch: {detail}"}

    def _record(
        self,
        prepared: Prepared,
        recipe: Recipe,
        modules: Sequence[Module],
        contents: Contents,
        is_fast: bool,
    ) -> Record:
        plan, spec, copy = self.plan, self.resolved.spec, prepared.copy
        cxx, cuda = prepared.workspace.toolchain.cxx, prepared.workspace.toolchain.cuda
        looked_for = prepared.looked_for()
        now = extras.find(self.resolved.source.check_out(), looked_for)
        built = tuple(
            BuiltModule(m.name, m.extension, m.archs, m.own_flags, m.file) for m in modules
        )
        return Record(
            target=plan.interpreter.target,
            revision=copy.revision,
            rules=spec.rules,
            patches=copy.rules,
            user_patches=spec.user_patches,
            extensions=tuple(sorted((*recipe.extensions, *plan.extensions.in_python))),
            left_out=recipe.left_out,
            all_extensions=ALL_EXTENSIONS in spec.extensions,
            archs=architectures.of_wheel(modules, plan.archs),
            asked_archs=tuple(map(str, plan.archs)),
            all_archs=spec.archs is None,
            modules=built,
            needs=runtime_needs(contents.files.get(str(m.file), b"") for m in built),
            engine="fast" if is_fast else "reference",
            nvcc=cuda.version if cuda else None,
            cxx=f"{cxx.family} {cxx.version}" if cxx else None,
            cxx_digest=fingerprint(cxx) if cxx else None,
            cuda_check_relaxed=plan.relaxes_cuda_check,
            builder=spec.builder,
            tool_version=__version__,
            tool_commit=installed_commit(),
            patched=copy.digest,
            package=spec.package,
            env=spec.env,
            exported=tuple(sorted(prepared.own_build.exported)),
            conditions=self._conditions(prepared, modules),
            looked_for=looked_for,
            found=copy.extras
            | {name: state for name, state in now.items() if extras.is_no_file(name, state)},
        )

    def _conditions(self, prepared: Prepared, modules: Sequence[Module]) -> dict[str, str]:
        own_build, workspace = prepared.own_build, prepared.workspace
        keys = [f"variable {name}" for name in own_build.variables_read]
        keys += ["gpu"] * own_build.asked_gpu + ["wrappers"] * bool(modules)
        cxx, cuda = workspace.toolchain.cxx, workspace.toolchain.cuda
        programs = [cxx and cxx.path, cuda and cuda.home / "bin/nvcc"]
        keys += (
            f"compiler {path.parent.resolve() / path.name}"
            for path in programs
            if isinstance(path, Path)
        )
        opened = {workspace.portable(p) for p in own_build.looked_for() if os.path.isabs(p)}
        opened -= {name for name in opened if name.startswith(("deps/torch/", "deps/cuda/"))}
        prefix = self.plan.interpreter.prefix.resolve()
        for pattern in {*inputs.paths_read(modules, workspace), *opened}:
            if _ELSEWHERE.match(pattern):
                path = (workspace.root / re.sub(r"\[(.)\]", r"\1", pattern)).resolve()  # unescaped
                name = (
                    f"{PREFIX}{path.relative_to(prefix)}" if path.is_relative_to(prefix) else path
                )
                keys.append(f"file {name}")
        source = self.resolved.source
        return Conditions(self.request, source, self.plan.interpreter, self.plan.archs).of(keys)

    def _store(self, wheel: Path, record: Record, verdict: Verdict) -> Path:
        """Copy the wheel to --out and into the cache."""
        copy = self.request.out_folder / wheel.name
        notify(Step("store", "Caching it"))
        try:
            with atomic_write(copy) as partial:
                shutil.copyfile(wheel, partial)
        finally:  # if --out has filled up, the wheel is not lost with it
            self.caches.store(wheel, record, verdict.checks)
        return copy


def _as_built(module: Module, contents: Contents) -> Module:
    """Return a module with its place in the wheel, and the architectures that it holds there."""
    file = contents.path_of(module) or module.file
    held = architectures.held_by(contents.files.get(file, b""))
    return replace(
        module, file=file, archs=held or module.archs
    )  # verification sees if it has none
