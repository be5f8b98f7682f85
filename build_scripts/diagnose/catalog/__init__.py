"""Every diagnosis. A file here has `ENTRIES` for any torch extension, `OF_APEX`, or both."""

import importlib
import pkgutil

_FILES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]
OF_APEX = tuple(entry for file in _FILES for entry in getattr(file, "OF_APEX", ()))
DIAGNOSES = (*(entry for file in _FILES for entry in getattr(file, "ENTRIES", ())), *OF_APEX)
