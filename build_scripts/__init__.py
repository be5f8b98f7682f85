"""Turns an NVIDIA apex source tree into a verified, cached wheel.

What is listed here is public, and all else is private. Each name is loaded when first used, so
that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from apex_build.core.version import __version__ as __version__

if TYPE_CHECKING:
    from apex_build.api import build, verify
    from apex_build.core.errors import ApexBuildError, Finding, InputError, UnsupportedError
    from apex_build.core.events import Caution, Detail, Event, Note, Progress, Step
    from apex_build.core.record import AppliedRule, Check, Verdict
    from apex_build.diagnose import explain
    from apex_build.packages.apex.patching import patch
    from apex_build.patcher.report import PatchReport, RuleResult
    from apex_build.pipeline.results import BuildResult

__all__ = [
    "ApexBuildError",
    "AppliedRule",
    "BuildResult",
    "Caution",
    "Check",
    "Detail",
    "Event",
    "Finding",
    "InputError",
    "Note",
    "PatchReport",
    "Progress",
    "RuleResult",
    "Step",
    "UnsupportedError",
    "Verdict",
    "build",
    "explain",
    "patch",
    "verify",
]

# The modules that define them, the quickest to import first.
_MODULES = (
    *("core.errors", "core.events", "core.record", "patcher.report", "diagnose"),
    *("pipeline.results", "api", "packages.apex.patching"),
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
