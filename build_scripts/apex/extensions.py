"""Which extensions a tree offers, read from its setup.py without running it."""

import re
from collections.abc import Sequence
from pathlib import Path

from apex_build.core.errors import InputError

_FLAG = re.compile(
    r"""^[^#\n]*?(?:["']--(\w+)["']\s+in\s+sys\.argv|(?:has_flag|argv\.remove)\(\s*["']--(\w+))""",
    re.MULTILINE,
)
# apex reads these from sys.argv too, but they build nothing.
_NOT_EXTENSIONS = {"parallel", "pyprof"}


def offered_extensions(tree: Path) -> tuple[str, ...]:
    names = {tested or removed for tested, removed in _FLAG.findall(_setup_py(tree))}
    return tuple(sorted(names - _NOT_EXTENSIONS))


def names_module(tree: Path, module: str) -> bool:
    return bool(re.search(rf"""["']{module}["']""", _setup_py(tree)))


def _setup_py(tree: Path) -> str:
    return (tree / "setup.py").read_text(encoding="utf-8", errors="replace")


def require_offered(extensions: Sequence[str], tree: Path) -> None:
    offered = offered_extensions(tree)
    for name in extensions:
        if name not in offered:
            # Late, since `revisions` imports this module.
            from apex_build.apex.suggestion import suggest

            choices = f"--ext takes all, none, or any of: {', '.join(offered)}."
            raise InputError(
                "unknown-extension",
                f"This apex has no extension {name!r}.",
                f"{suggest(name, offered, tree)} {choices}".lstrip(),
            )
