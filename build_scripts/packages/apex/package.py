"""What differs for NVIDIA's apex: its revisions, its flags, its own rules, and numerics."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from apex_build.core.errors import Finding, InputError
from apex_build.core.spec import Revision, Spec
from apex_build.core.target import Interpreter, Target
from apex_build.packages.apex import extensions, revisions, variables
from apex_build.packages.apex.revisions import history
from apex_build.packages.apex.tree import is_apex_tree, require_apex, undeclared_imports
from apex_build.packages.extensions import Extensions
from apex_build.packages.package import Choice, Package
from apex_build.source.git import RemoteUnavailableError
from apex_build.source.locate import Locator, Source

if TYPE_CHECKING:
    from apex_build.builder.install import Installer
    from apex_build.builder.recipe import Recipe
    from apex_build.builder.verification.checks import Verifier
    from apex_build.cache import Caches
    from apex_build.patcher.report import PatchReport
    from apex_build.project.needs import Wanted


@dataclass(frozen=True)
class Apex(Package):
    name: str = "apex"

    upstream = history.UPSTREAM
    default_extensions = history.CORE
    shows_gpu = False
    parallel_variable = "APEX_PARALLEL_BUILD"
    other_revision = "Or choose another --ref."

    def check_choice(self, choice: Choice) -> None:
        if self.versions:
            cause = "PyPI's apex is not NVIDIA's, so --package takes no version of it."
            raise InputError("usage", cause, "Name a revision with --ref.")

    def variables(self) -> list[str]:
        return [*variables.by_extension().values()]

    def with_variables(self, choice: Choice, *, add_to_ext: bool) -> Choice:
        return variables.with_variables(choice, add_to_ext)

    def named_extensions(self, choice: Choice) -> tuple[str, ...]:
        return extensions.named_extensions(choice)

    def locator(self, caches: Caches, *, offline: bool, cache_only: bool) -> Locator:
        general = super().locator(caches, offline=offline, cache_only=cache_only)
        default = "." if is_apex_tree(Path.cwd()) else self.upstream
        known = history.known_commits()
        return replace(general, default=default, known_commits=known, stands_alone=True)

    def locate(
        self, choice: Choice, target: Target, locator: Locator
    ) -> tuple[Source, tuple[str, ...]]:
        if choice.project:
            from apex_build.packages.apex.project_source import for_project

            source, names = for_project(choice, target, locator)
        else:
            named = self.named_extensions(choice)
            source = locator.locate(
                choice.source, choice.ref, lambda: revisions.choose(target, named)
            )
            names = super().named_extensions(choice)
        return source, variables.without_unoffered(names, choice, source)

    def wanted(self) -> Wanted:
        from apex_build.packages.apex.wanted import WANTED

        return WANTED

    def earlier_digest(self, source: Source) -> str | None:
        """apex reads nothing that version 1 of the digest left out."""
        from apex_build.source import digest_v1

        with suppress(RemoteUnavailableError):
            checkout = source.check_out()
            return digest_v1.digest(checkout.tree, checkout.pins if source.revision.ref else {})
        return None

    def require_tree(self, folder: Path, label: str) -> None:
        require_apex(folder, label)

    def select_extensions(self, spec: Spec, tree: Path) -> Extensions:
        return extensions.select(spec, tree)

    def check_revision(self, revision: Revision, spec: Spec) -> None:
        revisions.check(revision, spec.target, spec.extensions)

    def check_recipe(self, recipe: Recipe, files: Collection[str]) -> None:
        """Its tree is known, and it may be built without modules."""

    def estimate_seconds(
        self, extensions: Sequence[str], archs: int, engine: str | None, jobs: int
    ) -> int:
        from apex_build.packages.apex.estimate import estimate_seconds

        return estimate_seconds(extensions, archs, engine, jobs)

    def patch(self, tree: Path, *, relax_cuda_check: bool, subdirectory: str = "") -> PatchReport:
        from apex_build.packages.apex.patching import patch

        return patch(tree, allow_cuda_minor_mismatch=relax_cuda_check)

    def check_patched(self, diff: Path, tree: Path, changed: Collection[str]) -> None:
        from apex_build.packages.apex.patching import require_syntax_after

        require_syntax_after(diff, tree, changed)

    def setup_flags(self, extensions: Sequence[str]) -> dict[str, str]:
        return {name: f"--{name}" for name in extensions}

    def extension_for(self, module: str) -> str | None:
        return history.extension_for(module)

    def undeclared_requirements(self, recipe: Recipe, tree: Path) -> list[str]:
        from packaging.requirements import Requirement

        imported = undeclared_imports(tree, [history.public_name(m.name) for m in recipe.modules])
        return sorted(imported - {Requirement(text).name for text in recipe.requires})

    def static_metadata(self, tree: Path) -> tuple[str, list[str]]:
        return "0.1", sorted(undeclared_imports(tree, modules=None))

    def explain(self, output: str, interpreter: Interpreter, package: str) -> Sequence[Finding]:
        """Find the root cause of any package's failed build. The diagnoses know apex's history."""
        from apex_build.diagnose import explain_text

        return explain_text(output, interpreter, package)

    def verifier(self) -> Verifier:
        from apex_build.packages.apex.verifying import ApexVerifier

        return ApexVerifier(self.name)

    def installer(self) -> Installer:
        from apex_build.packages.apex.installing import ApexInstaller

        return ApexInstaller()
