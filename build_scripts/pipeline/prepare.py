"""Everything before the compiling: a patched copy, its tools, and its own build up to there.

A build may turn out to need what it started without: extras of the source, its `setup_requires`,
cuRAND's headers, or setuptools' `bdist_wheel` in place of one that downloads. It then starts again,
on a fresh copy.
"""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from packaging.requirements import Requirement

from apex_build.builder import driver_stub, inputs
from apex_build.builder.architectures import require_archs
from apex_build.builder.own_build import NothingCompiledError, OwnBuild, Setup
from apex_build.builder.recipe import Module, Recipe
from apex_build.builder.workspace import Workspace, create_workspace
from apex_build.cache.objects import Objects
from apex_build.core import home
from apex_build.core.arch import Arch
from apex_build.core.errors import ToolError, UnsupportedError
from apex_build.core.events import Caution, Step, ignore, listening, notify
from apex_build.core.scratch import scratch
from apex_build.core.toolchain import Toolchain
from apex_build.packages.pyproject import build_system
from apex_build.pipeline.failures import diagnosed
from apex_build.pipeline.options import Request
from apex_build.pipeline.patched_copy import PatchedCopy, copy_source, patch_copy, patched_paths
from apex_build.pipeline.plan import Plan
from apex_build.pipeline.removed_names import refuse_removed_names
from apex_build.pipeline.resolve import Resolved
from apex_build.source import extras, history
from apex_build.toolchain.compilers.provision import provide
from apex_build.toolchain.python import build_requires

_FIRST_ZIP_SECOND = 315_532_800
_OLD = "setuptools<81"
_NEEDS_OLD_SETUPTOOLS = re.compile(r"No module named 'pkg_resources'|File .*numpy.distutils.\w+")
T = TypeVar("T")


@dataclass(frozen=True)
class Prepared:
    """A build that waits for its modules. It needs no more network."""

    copy: PatchedCopy
    workspace: Workspace
    own_build: OwnBuild
    recipe: Recipe
    left_out: tuple[Module, ...]  # those that the build would compile, and the Recipe lacks
    required_archs: tuple[Arch, ...]  # those that every module must hold
    # Returns all that the build has looked for, or has it start again if that finds more extras.
    looked_for: Callable[[], tuple[str, ...]]


class _StartAgainError(Exception):
    """Holds what the next attempt will have."""


def run_prepared(
    request: Request,
    resolved: Resolved,
    plan: Plan,
    objects: Objects | None,
    finish: Callable[[Prepared], T],
) -> T:
    """Prepare the build in a scratch folder, and return what `finish` makes of it."""
    log = home.new_log()
    attempts = _Attempts(request, resolved, plan, objects, log, patched_paths(resolved))
    notify(Step("patch", "Patching a copy of the source"))
    while True:
        try:
            with scratch() as root:
                return attempts.run(root, finish)
        except _StartAgainError as reason:
            notify(Step("patch", f"Starting again, with {reason}"))
        except ToolError as error:
            failure, output = error.finding, error.output
            raise diagnosed(failure, output, request.package, plan.interpreter, log) from error


def own_files(resolved: Resolved) -> list[str]:
    """List the source's files that lie in the package's folder."""
    checkout = resolved.source.check_out()
    inside = checkout.revision.subdirectory and f"{checkout.revision.subdirectory}/"
    return [name for name in checkout.tree.names if name.startswith(inside)]


@dataclass
class _Attempts:
    request: Request
    resolved: Resolved
    plan: Plan
    objects: Objects | None
    log: Path
    # What the attempts so far have shown.
    patterns: set[str]
    setup_requires: Sequence[str] = ()
    plain_bdist_wheel: bool = False
    has_history: bool = False
    toolchain: Toolchain | None = None

    def run(self, root: Path, finish: Callable[[Prepared], T]) -> T:
        request, plan, package = self.request, self.plan, self.request.package
        copy = copy_source(request, self.resolved, root / "src", self.patterns)
        is_repeated = bool(self.toolchain)

        @cache
        def patched() -> PatchedCopy:
            relax = plan.relaxes_cuda_check
            with listening(ignore) if is_repeated else nullcontext():
                return patch_copy(
                    request, self.resolved, copy, relax_cuda_check=relax, objects=self.objects
                )

        # Patching can wait until the target imports torch, unless it may change pyproject.toml, or
        # fail only after a download.
        if self.resolved.patches or (plan.compilers and plan.compilers.downloads):
            patched()
        system = build_system(root / "src" / copy.revision.subdirectory)
        overlays = self._provide(
            [*self.setup_requires, *system.requires, *build_requires.BUILD_NEEDS]
        )
        workspace = self._workspace(root, overlays, copy.revision.committed_at)
        workspace = replace(workspace, subdirectory=copy.revision.subdirectory)
        setup = Setup(
            system.backend,
            system.backend_path,
            package.setup_flags(plan.extensions.names),
            min(plan.extensions.names, default=""),
            package.shows_gpu,
            package.parallel_variable,
            (*package.variables(), package.parallel_variable),
            self.plain_bdist_wheel,
        )
        with OwnBuild(workspace, setup, plan.jobs.count) as own_build:
            patched()
            notify(Step("describe", "Asking setup.py what to build"))
            modules: list[Module] = []

            def looked_for() -> tuple[str, ...]:
                return self._looked_for(own_build, [*modules, *own_build.changed], copy.extras)

            try:
                needs = own_build.requirements()
                if not {*self._provide(needs)} <= {*overlays}:
                    self.setup_requires = [*self.setup_requires, *needs]
                    raise _StartAgainError(f"what setup.py requires: {', '.join(needs)}")
                described = own_build.recipe()
                modules += described.modules
                looked_for()
                recipe = self._checked(described, workspace)
                asked = plan.archs if self.resolved.spec.archs else ()
                for warning in require_archs(recipe.modules, asked, own_build.asked_gpu):
                    notify(Caution(warning))
                left_out = tuple(module for module in modules if module not in recipe.modules)
                return finish(
                    Prepared(patched(), workspace, own_build, recipe, left_out, asked, looked_for)
                )
            except ToolError as error:
                if _NEEDS_OLD_SETUPTOOLS.search(error.output) and _OLD not in self.setup_requires:
                    self.setup_requires = [_OLD, *self.setup_requires]
                    raise _StartAgainError(f"{_OLD}, which has what setup.py imports") from None
                # It may have failed for want of an extra.
                extras.name_empty_submodules(self.resolved.source.check_out(), looked_for())
                raise
            except NothingCompiledError:
                if self.plain_bdist_wheel:
                    cause = f"{package.name}'s build ends without compiling anything."
                    raise UnsupportedError(
                        "package-unsupported", cause, "Install it with pip."
                    ) from None
                self.plain_bdist_wheel = True
                raise _StartAgainError(
                    "setuptools' bdist_wheel, as its own does not compile"
                ) from None

    def _provide(self, requirements: Iterable[str]) -> list[Path]:
        """Fetch the requirements that the target lacks. ninja is on the build's PATH anyway."""
        wanted = [text for text in requirements if Requirement(text).name != "ninja"]
        offline = self.request.offline
        return build_requires.provide(self.plan.interpreter, wanted, offline=offline, log=self.log)

    def _workspace(self, root: Path, overlays: Sequence[Path], date: int | None) -> Workspace:
        """Fetch the compilers that are missing, and link them into `root`."""
        plan, offline = self.plan, self.request.offline
        if plan.compilers and not self.toolchain:
            if plan.compilers.downloads:
                notify(Step("download", "Fetching compilers"))
            self.toolchain = provide(
                plan.compilers, plan.interpreter, offline=offline, log=self.log
            )
        self.toolchain = self.toolchain or Toolchain()
        return create_workspace(
            root,
            plan.interpreter,
            self.toolchain,
            plan.archs,
            variables=self.request.variables,
            overlays=overlays,
            source_date=max(date or 0, _FIRST_ZIP_SECOND),
            log=self.log,
        )

    def _looked_for(
        self, own_build: OwnBuild, modules: Sequence[Module], present: Collection[str]
    ) -> tuple[str, ...]:
        """Return the patterns that could match an extra, or start again with those that do."""
        checkout, workspace = self.resolved.source.check_out(), own_build.workspace
        in_digest = {glob.escape(name.rstrip("/")) for name in checkout.tree.names}
        in_digest -= {*map(glob.escape, checkout.tree.submodules)}
        new: list[str] = []
        while True:  # a header that is copied in may include further ones
            compiled = inputs.paths_read(modules, workspace)
            looked = {path.removeprefix("src/") for path in compiled if path.startswith("src/")}
            looked |= {path for path in own_build.looked_for() if not os.path.isabs(path)}
            # Only new patterns count, or a job that keeps writing would keep this from ending.
            patterns = extras.worth_keeping(checkout, looked - in_digest) - self.patterns
            self.patterns |= patterns
            written = (each for each in self.patterns if each.startswith(extras.OVERWRITTEN))
            found = extras.find(checkout, {*patterns, *written} - {extras.HISTORY, extras.BRANCH})
            if not (
                more := [n for n in found if n not in (*present, *new) and found[n] != extras.EMPTY]
            ):
                break
            extras.copy(checkout, more, workspace.tree, offline=self.request.offline)
            new += more
        if not self.has_history and {extras.HISTORY, extras.ANYTHING} & self.patterns:
            self.has_history, is_compiled = True, any(workspace.own.glob("*.whl"))
            if history.is_behind(checkout, workspace.tree, is_compiled=is_compiled):
                new.append("git's history")
        if new:
            others = f" and {len(new) - 1} more" * (len(new) > 1)
            raise _StartAgainError(f"what the build looks for: {new[0]}{others}")
        return tuple(sorted(self.patterns))

    def _checked(self, recipe: Recipe, workspace: Workspace) -> Recipe:
        """Leave out or refuse what cannot be compiled, and fetch what verification will need."""
        package, tree = self.request.package, self.resolved.source.check_out().tree
        package.check_recipe(recipe, own_files(self.resolved))
        empty = inputs.fill_submodules(
            recipe, workspace, tree.submodules, offline=self.request.offline
        )
        missing = inputs.missing_headers(recipe, workspace)
        curand = inputs.fetch_curand(missing, recipe, workspace, offline=self.request.offline)
        cuda = self.toolchain and self.toolchain.cuda
        if curand and cuda and curand not in cuda.include_dirs:
            cuda = replace(cuda, include_dirs=(*cuda.include_dirs, curand))
            self.toolchain = self.toolchain and replace(self.toolchain, cuda=cuda)
            raise _StartAgainError("cuRAND's headers")
        if missing and recipe.may_generate_more:
            recipe, missing = replace(recipe, reference_only="setup.py may generate sources"), {}
        recipe = self.plan.extensions.leave_out(recipe, {**missing, **empty, **recipe.left_out})
        refuse_removed_names(recipe, workspace)
        driver_stub.provide(recipe, workspace)
        if self.request.install:
            names = [module.name for module in recipe.modules]
            package.installer().require_installable(
                self.plan.interpreter, names, self.request.source
            )
        needs = [*recipe.requires, *package.undeclared_requirements(recipe, workspace.tree)]
        self._provide(package.verifier().requirements(needs))
        return recipe
