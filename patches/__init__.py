"""The rules. Every module here that has a `RULE` is one."""

import importlib
import pkgutil
from functools import cache

from apex_build.patcher.rule import Rule


@cache
def rules() -> tuple[Rule, ...]:
    """Return all rules, sorted by name. None depends on another having run."""
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return tuple(module.RULE for module in modules if hasattr(module, "RULE"))
