"""Checks what a package's setup.py needs and gives."""

from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from apex_build.builder.recipe import Recipe
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.profile import Profile
from apex_build.core.tables import tomllib
from apex_build.packages.profile import ITS_OWN_WAY, WITH_CUDA, WITHOUT_CUDA

_VENDORED = ("cutlass", "composable_kernel", "third_party", "3rdparty")
NOT_ITS_CODE = (*_VENDORED, "tests", "test", "examples", "docs")


def build_requirements(tree: Path) -> list[str]:
    """List what setup.py imports, besides torch. ninja is on its PATH anyway."""
    file = tree / "pyproject.toml"
    try:
        tables = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        declared = [*map(Requirement, tables.get("build-system", {}).get("requires", []))]
    except ValueError as error:
        cause = f"The package's pyproject.toml cannot be read: {error}."
        raise InputError("syntax-error", cause, "Repair it, and give --source that tree.") from None
    needs = [str(each) for each in declared if each.name != "ninja"]
    if b"pkg_resources" in (tree / "setup.py").read_bytes():
        needs.insert(0, "setuptools<81")  # the last to have it
    return [*needs, "wheel"]


def require_extensions(recipe: Recipe, profile: Profile, tree: Path) -> None:
    """Refuse another package than was named, and one that would be built without its kernels."""
    if recipe.name and canonicalize_name(recipe.name) != profile.name:
        cause = f"This source is {recipe.name}, not {profile.name}."
        raise InputError("wrong-package", cause, f"Give --package {recipe.name}.")
    switch = "If a variable of its setup.py switches them on, give --env NAME=VALUE."
    if not (recipe.modules and all(module.sources for module in recipe.modules)):
        cause = f"{profile.name}'s setup.py leaves no extensions for torch to compile."
        raise UnsupportedError("package-unsupported", cause, f"{switch} Else: {ITS_OWN_WAY}")
    found = (path.relative_to(tree) for path in tree.rglob("*.cu"))
    sources = sorted(path.as_posix() for path in found if {*path.parts}.isdisjoint(NOT_ITS_CODE))
    if sources and recipe.extensions == (WITH_CUDA,) and not any(m.archs for m in recipe.modules):
        raise ApexBuildError(
            "no-kernels",
            f"{profile.name} has kernels, as in {sources[0]}, and its setup.py compiles none.",
            f"{switch} --ext {WITHOUT_CUDA} builds it without them.",
        )
