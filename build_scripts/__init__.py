"""Turns an NVIDIA apex source tree into a verified, cached wheel.

What is listed here is public, and all else is private. Each name is loaded when first used, so
that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apex_build.apex.diagnose import explain
    from apex_build.apex.patching import PatchReport, patch
    from apex_build.api import build, verify
    from apex_build.core.errors import ApexBuildError, Finding
    from apex_build.core.record import Check, Verdict
    from apex_build.pipeline.results import BuildResult

__version__ = "0.1.0"
__all__ = [
    "ApexBuildError",
    "BuildResult",
    "Check",
    "Finding",
    "PatchReport",
    "Verdict",
    "build",
    "explain",
    "patch",
    "verify",
]

_HOMES = {
    "api": ("build", "verify"),
    "apex.diagnose": ("explain",),
    "core.errors": ("ApexBuildError", "Finding"),
    "core.record": ("Check", "Verdict"),
    "pipeline.results": ("BuildResult",),
    "apex.patching": ("PatchReport", "patch"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
