"""Finds a package by its name. The pipeline reaches apex through this alone."""

from apex_build.core.errors import InputError
from apex_build.packages.apex.package import Apex
from apex_build.packages.package import Package

DEFAULT = Apex()


def package_named(text: str) -> Package:
    """Parse --package."""
    from packaging.requirements import InvalidRequirement, Requirement  # slow for a cache hit
    from packaging.utils import canonicalize_name

    fix = "Give a name, or NAME==VERSION. A folder or URL goes in --source."
    error = InputError("usage", f"--package is {text!r}.", fix)
    try:
        package = Requirement(text)
    except InvalidRequirement:
        raise error from None
    if package.url or package.extras or package.marker:
        raise error
    name, versions = canonicalize_name(package.name), str(package.specifier)
    return Apex(name, versions) if name == DEFAULT.name else Package(name, versions)
