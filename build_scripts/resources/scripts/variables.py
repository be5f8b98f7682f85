"""Give a setup.py each exported variable when it reads it, and so learn which ones it reads."""

import os
import re
import sys
from typing import Any, Callable, Dict, Set

PLUMBING = ("os", "_collections_abc", "collections.abc", "posixpath", "ntpath")
# They read variables such as SETUPTOOLS_SCM_PRETEND_VERSION on the package's behalf.
VERSION_TOOLS = ("setuptools_scm", "vcs_versioning", "pbr", "setuptools_git_versioning")
# What they read in order to run git, such as GIT_SSL_CAINFO, is the machine's.
OF_GIT = "GIT_"


def follow(ask: Callable[..., Dict[str, str]]) -> None:
    top = os.getcwd() + os.sep
    asked: Set[str] = set(os.environ)

    def fetch(name: Any = None) -> None:
        """Ask for a variable. Code that goes through all may want any that starts as it spells."""
        frame: Any = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in PLUMBING:
            frame = frame.f_back
        is_own = str(frame.f_globals.get("__file__")).startswith((top, "setup.py"))
        if is_own or frame.f_globals.get("__name__", "").startswith(VERSION_TOOLS):
            # A comprehension has its own constants, and its iterable is made outside it.
            inner = [each for each in frame.f_code.co_consts if hasattr(each, "co_consts")]
            constants = (each for code in (frame.f_code, *inner) for each in code.co_consts)
            spelt = (text + "*" * text.endswith("_") for text in filter(is_name, constants))
            for pattern in sorted({name} if name else set(spelt)):
                if pattern not in asked and (is_own or not pattern.startswith(OF_GIT)):
                    asked.add(pattern)
                    values = ask(variable=pattern)
                    asked.update(values)
                    os.environ.update({k: v for k, v in values.items() if k not in os.environ})

    def get_item(environ: Any, name: Any) -> Any:
        if isinstance(name, str) and re.fullmatch(r"\w+", name):
            fetch(name)
        return real_get_item(environ, name)

    def iterate(environ: Any) -> Any:
        fetch()
        return real_iterate(environ)

    kind: Any = type(os.environ)
    real_get_item, kind.__getitem__ = kind.__getitem__, get_item
    real_iterate, kind.__iter__ = kind.__iter__, iterate


def is_name(constant: Any) -> bool:
    return isinstance(constant, str) and bool(re.fullmatch(r"[A-Z][A-Z\d_]{2,}", constant))
