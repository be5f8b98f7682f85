"""Refuses an install that would destroy a checkout or another distribution's files."""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from apex_build.core.errors import UnsupportedError
from apex_build.packages.apex.tree import is_apex_tree

_VERSION_CONTROL = {".git", ".hg", ".svn"}
_FILES_SHOWN = 5


def require_no_checkout(site: Path, paths: Iterable[Path], source: str | None) -> None:
    """Refuse to remove `paths` from `site` if one holds a checkout or --source."""
    for path in paths:
        if source and _leads_through(Path(os.path.expanduser(source)), path):
            what = "holds the --source"
        elif path == site / "apex" and is_apex_tree(site):
            what = "is part of a source tree"
        elif sign := sign_of_checkout(path):
            what = f"is a checkout: it has {sign.relative_to(path)}"
        else:
            continue
        raise UnsupportedError(
            "install-over-checkout",
            f"--install would remove {path}, which {what}.",
            "Move it out of site-packages, and run this again:\n"
            f"  mv {shlex.quote(str(path))} ~/apex-checkout\n"
            "Or leave out --install to get only the wheel.",
        )


def sign_of_checkout(path: Path) -> Path | None:
    """Return what shows `path` to be a checkout. A link is none: its target is never removed."""
    if path.is_symlink() or not path.is_dir():
        return None
    for folder, folders, files in os.walk(path):
        if found := _VERSION_CONTROL.intersection([*folders, *files]):
            return Path(folder, min(found))
    return path / "setup.py" if (path / "setup.py").exists() else None


def _leads_through(source: Path, path: Path) -> bool:
    steps = (source.absolute(), *source.absolute().parents, *source.resolve().parents)
    places = {source.resolve(), *(step.parent.resolve() / step.name for step in steps)}
    return source.exists() and path.parent.resolve() / path.name in places


def require_no_foreign_files(
    site: Path, foreign: Mapping[Path, Path], names: Collection[str]
) -> None:
    """Refuse if another distribution has files in `site` under these import names."""
    depth = len(site.parts)
    clashes = {
        file: metadata
        for file, metadata in foreign.items()
        if file != site and _import_name(file.parts[depth]) in names and os.path.lexists(file)
    }
    if not clashes:
        return
    owners = sorted({metadata.stem.partition("-")[0] for metadata in clashes.values()})
    shown = [f"{metadata.name} lists {file}" for file, metadata in clashes.items()]
    if len(shown) > _FILES_SHOWN:
        shown[_FILES_SHOWN:] = [f"and {len(shown) - _FILES_SHOWN} more"]
    raise UnsupportedError(
        "install-conflict",
        f"--install would replace or hide files that belong to {', '.join(owners)}.",
        f"If you can do without them, run `pip uninstall {' '.join(owners)}` in that environment, "
        "then this again. Otherwise install apex into another environment.",
        tuple(shown),
    )


def _import_name(entry: str) -> str | None:
    name, dot, _ = entry.partition(".")
    return name if not dot or entry.endswith((".py", ".so", ".pyd")) else None
