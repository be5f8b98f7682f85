"""Added by apex-build: warns when torch is not the one that this package was compiled against."""

import sys

NAME = "@NAME@"
BUILT_FOR = "@TORCH@"
REBUILD = "@COMMAND@"
NOTES = "@NOTES@"
# The modules that lie in no package. If there are any, a .pth file loads this at start-up.
MODULES = "@MODULES@".split()  # noqa: SIM905


def installed() -> str:
    """Return torch's version without importing it, which the package may mean to do later."""
    import importlib.util
    import os
    import runpy

    if "torch" in sys.modules:
        return str(getattr(sys.modules["torch"], "__version__", BUILT_FOR))
    spec = importlib.util.find_spec("torch")
    file = os.path.join(os.path.dirname(spec.origin), "version.py") if spec and spec.origin else ""
    return str(runpy.run_path(file)["__version__"]) if os.path.isfile(file) else BUILT_FOR


def rebuild_command() -> str:
    """Prefer the command that `apex-build --install` has noted, which names the user's files."""
    import json
    from contextlib import suppress
    from pathlib import Path

    with suppress(OSError, LookupError, ValueError):
        for file in Path(__file__).parents[__name__.count(".")].glob(NOTES):
            return str(json.loads(file.read_bytes())["command"])
    return REBUILD


def check() -> None:
    import warnings

    version = installed()
    if version != BUILT_FOR:
        text = "{} was built for torch {}, but torch {} is installed. Rebuild it: {}"
        text = text.format(NAME, BUILT_FOR, version, rebuild_command())
        warnings.warn_explicit(text, RuntimeWarning, NAME, 0)  # warn() would quote a line too


class Finder:
    """Finds nothing, but checks when one of MODULES is about to be imported."""

    def find_spec(self, name: str, *arguments: object, **options: object) -> None:
        if name in MODULES:
            MODULES.clear()
            check()


if MODULES:
    sys.meta_path.insert(0, Finder())
else:
    check()
