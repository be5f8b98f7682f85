"""How any package is found, checked, patched, verified and installed.

A cache hit loads this file, so its methods import what only a build needs.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Caution, notify
from apex_build.core.spec import Revision, Spec
from apex_build.core.target import Target
from apex_build.packages.extensions import WITH_CUDA, WITHOUT_CUDA, Extensions
from apex_build.source.locate import Locator, Source

if TYPE_CHECKING:
    from apex_build.builder.install import Installer
    from apex_build.builder.recipe import Recipe
    from apex_build.builder.verification.checks import Verifier
    from apex_build.cache import Caches
    from apex_build.patcher.report import PatchReport

_VENDORED = ("cutlass", "composable_kernel", "third_party", "3rdparty")
NOT_ITS_CODE = (*_VENDORED, "tests", "test", "examples", "docs")
_ITS_OWN_WAY = "Install it as its own instructions say."


class WrongPackageError(InputError):
    def __init__(self, name: str, expected: str) -> None:
        self.name = name
        cause = f"This source is {name}, not {expected}."
        super().__init__("wrong-package", cause, f"Give --package {name}.")


class NothingToCompileError(UnsupportedError):
    """The package's build gives a wheel of Python files."""


@dataclass(frozen=True)
class Choice:
    """The options that say which revision and extensions are wanted."""

    source: str | None = None
    ref: str | None = None
    ext: tuple[str, ...] | None = None
    project: tuple[Path, ...] = ()
    if_offered: frozenset[str] = frozenset()  # extensions requested only by a package's variables


@dataclass(frozen=True)
class Package:
    """A project that compiles against torch, usually with `torch.utils.cpp_extension`.

    All its modules count as one extension, with CUDA or without.
    """

    name: str  # of the distribution, normalised
    versions: str = ""  # those that --package admits, such as "==2.2.0"

    upstream: ClassVar[str] = ""  # the git URL that is built by default, in place of an sdist
    default_extensions: ClassVar[tuple[str, ...]] = (WITH_CUDA,)
    shows_gpu: ClassVar[bool] = True  # many a setup.py leaves out its kernels if it sees no GPU
    parallel_variable: ClassVar[str] = ""  # tells its setup.py how many modules to build at once
    other_revision: ClassVar[str] = ""  # advice on how to get one, after a failure

    # Choosing

    def check_choice(self, choice: Choice) -> None:
        """Refuse options that make no sense for this package."""
        if choice.ext not in (None, (WITH_CUDA,), (WITHOUT_CUDA,)):
            cause = f"{self.name} has no extensions to choose from."
            fix = f"Leave out --ext, or give --ext {WITHOUT_CUDA} to build it without CUDA."
            raise InputError("unknown-extension", cause, fix)
        conflicts = {
            "--for reads what a project needs of apex, not of another package.": choice.project,
            "A version in --package is of an sdist, and --source names a tree.": (
                self.versions and choice.source
            ),
            "--ref is of a git --source, and --package takes NAME==VERSION.": (
                choice.ref and not choice.source
            ),
        }
        for cause in filter(conflicts.get, conflicts):
            raise InputError("usage", cause, "Leave one of them out.")

    def variables(self) -> list[str]:
        """Name the environment variables that `with_variables` reads."""
        return []

    def with_variables(self, choice: Choice, *, add_to_ext: bool) -> Choice:
        """Apply the package's own environment variables."""
        return choice

    def named_extensions(self, choice: Choice) -> tuple[str, ...]:
        """Return those that must be built, whatever the tree and the target turn out to be."""
        return self.default_extensions if choice.ext is None else choice.ext

    def locator(self, caches: Caches, *, offline: bool, cache_only: bool) -> Locator:
        return Locator(self.name, "", (), self.require_tree, caches, offline, cache_only)

    def locate(
        self, choice: Choice, target: Target, locator: Locator
    ) -> tuple[Source, tuple[str, ...]]:
        """Find the source, and name the extensions to ask the cache for."""
        if choice.source is None:
            from apex_build.source.sdist import locate_sdist

            return locate_sdist(self.name, self.versions, locator), self.named_extensions(choice)
        source = locator.locate(choice.source, choice.ref, lambda: None)
        return source, self.named_extensions(choice)

    def earlier_digest(self, source: Source) -> str | None:
        """Return the digest under which earlier releases cached sound wheels of this source."""
        return None

    # Checking

    def require_tree(self, folder: Path, label: str) -> None:
        """Refuse a folder that cannot be this package's source. `label` names it."""
        if not any((folder / name).is_file() for name in ("setup.py", "pyproject.toml")):
            lack = "has no setup.py or pyproject.toml"
            cause = f"apex-build cannot build {self.name}: {label} {lack}."
            fix = f"`apex-build build FOLDER` finds the extensions below it. Else: {_ITS_OWN_WAY}"
            raise UnsupportedError("package-unsupported", cause, fix)

    def select_extensions(self, spec: Spec, tree: Path) -> Extensions:
        """Match the Spec's extensions with those that the tree offers."""
        return Extensions(spec.extensions, package=self.name)

    def check_revision(self, revision: Revision, spec: Spec) -> None:
        """Refuse a revision that is known not to suit the target."""

    def check_recipe(self, recipe: Recipe, files: Collection[str]) -> None:
        """Refuse another package than was named, and one that would lack its kernels."""
        from packaging.utils import canonicalize_name

        if canonicalize_name(recipe.name) not in (self.name, "unknown"):
            raise WrongPackageError(recipe.name, self.name)
        switch = "If a variable of its setup.py switches them on, give --env NAME=VALUE."
        if recipe.is_opaque:
            return  # until its wheel shows what it has compiled
        if not recipe.modules:
            cause = f"{self.name}'s build has nothing to compile."
            raise NothingToCompileError(
                "package-unsupported", cause, f"{switch} Else: {_ITS_OWN_WAY}"
            )
        kernels = [
            f for f in files if f.endswith(".cu") and {*f.split("/")}.isdisjoint(NOT_ITS_CODE)
        ]
        if (
            kernels
            and recipe.extensions == (WITH_CUDA,)
            and not any(m.archs for m in recipe.modules)
        ):
            raise ApexBuildError(
                "no-kernels",
                f"{self.name} has kernels, as in {kernels[0]}, and its setup.py compiles none.",
                f"{switch} --ext {WITHOUT_CUDA} builds it without them.",
            )

    # Building

    def estimate_seconds(
        self, extensions: Sequence[str], archs: int, engine: str | None, jobs: int
    ) -> int | None:
        """Estimate a cold build. In general, kernels may take seconds or hours."""
        return None

    def patch(self, tree: Path, *, relax_cuda_check: bool, subdirectory: str = "") -> PatchReport:
        from apex_build.packages.patching import patch

        return patch(tree, subdirectory)

    def check_patched(self, diff: Path, tree: Path, changed: Collection[str]) -> None:
        """Refuse what a --patch has made of these files."""

    def setup_flags(self, extensions: Sequence[str]) -> dict[str, str]:
        """Return the argument of setup.py that switches each extension on."""
        return {}

    def extension_for(self, module: str) -> str | None:
        """Name the extension that a Python module cannot be imported without."""
        return None

    def undeclared_requirements(self, recipe: Recipe, tree: Path) -> list[str]:
        """List what its code imports and its metadata lacks."""
        return []

    def static_metadata(self, tree: Path) -> tuple[str, list[str]]:
        """Return the version, and the requirements besides torch, without building."""
        from apex_build.packages.pyproject import sdist_metadata

        if not (found := sdist_metadata(tree)):
            fix = "Write its version and dependencies into the new pyproject.toml."
            notify(Caution(f"Only an sdist tells its metadata without being built. {fix}"))
        return found or ("0", [])

    def verifier(self) -> Verifier:
        from apex_build.builder.verification.checks import Verifier

        return Verifier(self.name)

    def installer(self) -> Installer:
        from apex_build.builder.install import Installer

        return Installer(self.name)
