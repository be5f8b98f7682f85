"""Refuses an install that would destroy a checkout or another distribution's files."""

import os
import re
import shlex
from collections.abc import Collection, Container, Iterable, Mapping
from pathlib import Path

from apex_build.builder.install.installed import (
    compiled_modules,
    find_installs,
    import_path,
    listed_paths,
    top_level_names,
)
from apex_build.core.errors import UnsupportedError
from apex_build.core.files import is_real_folder

_VERSION_CONTROL = {".git", ".hg", ".svn"}
_NAMESPACE = re.compile(rb"(extend_path|declare_namespace)\(")
_FILES_SHOWN = 5


def require_no_checkout(
    site: Path, paths: Iterable[Path], listed: Container[Path], source: str | None, is_tree: bool
) -> None:
    """Refuse to remove `paths` if one holds a checkout or --source. `is_tree`: `site` is one."""
    for path in paths:
        if source and _leads_through(Path(os.path.expanduser(source)), path):
            what = "holds the --source"
        elif is_tree and site in path.parents and (path / "__init__.py").exists():
            what = "is part of a source tree"
        elif sign := sign_of_checkout(path, listed):
            what = f"is a checkout: it has {sign.relative_to(path)}"
        else:
            continue
        raise UnsupportedError(
            "install-over-checkout",
            f"--install would remove {path}, which {what}.",
            "Move it out of site-packages, and run this again:\n"
            f"  mv {shlex.quote(str(path))} ~/{shlex.quote(path.name)}-checkout\n"
            "Or leave out --install to get only the wheel.",
        )


def sign_of_checkout(path: Path, listed: Container[Path]) -> Path | None:
    """Return what shows `path` to be a checkout, unless a wheel brought it, and so `listed` it.

    A link is no checkout: its target is never removed.
    """
    if not is_real_folder(path):
        return None
    signs = [
        Path(folder, name)
        for folder, folders, files in os.walk(path)
        for name in sorted(_VERSION_CONTROL.intersection([*folders, *files]))
    ]
    return next((sign for sign in (*signs, *path.glob("setup.py")) if sign not in listed), None)


def _leads_through(source: Path, path: Path) -> bool:
    steps = (source.absolute(), *source.absolute().parents, *source.resolve().parents)
    places = {source.resolve(), *(step.parent.resolve() / step.name for step in steps)}
    return source.exists() and path.parent.resolve() / path.name in places


def declares_namespace(file: Path) -> bool:
    """Return whether this is the __init__.py of a pkgutil or pkg_resources namespace package."""
    return (
        file.name == "__init__.py" and file.is_file() and bool(_NAMESPACE.search(file.read_bytes()))
    )


def is_regular_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists() and not declares_namespace(folder / "__init__.py")


def foreign_files(site: Path, name: str) -> dict[Path, Path]:
    """Map each file that a distribution other than `name` claims to its metadata in `site`."""
    own = [install.path for install in find_installs(name, site)]
    ours = {path for metadata in own for path in listed_paths(metadata)}
    claims: dict[Path, Path] = {}
    for metadata in sorted({*site.glob("*.*-info")} - {*own}):
        names, files = top_level_names(metadata), listed_paths(metadata)
        if not files:  # `setup.py install` lists only top-level names
            found = (
                path for top in names for p in (f"{top}.py", f"{top}/**/*") for path in site.glob(p)
            )
            files = [path for path in found if path not in ours and not path.is_dir()]
        claims |= dict.fromkeys(
            [*files, *(compiled_modules(site, names) if names else ())], metadata
        )
    return claims


def require_no_clash(
    name: str,
    site: Path,
    foreign: Mapping[Path, Path],
    modules: Iterable[str],
    files: Collection[Path] = (),
) -> None:
    """Refuse if these modules or files would overwrite or hide `foreign` files.

    Two clash if the import path of one starts with the other's: `a.py` and `a/b.py`, or `a.py`
    and `a.so`, but not `a/b.py` and `a/c.py`.
    """
    new = {tuple(module.split(".")) for module in modules}
    new |= {import_path(file, site) for file in files if site in file.parents}
    new_folders = {start for path in new for start in _starts(path)}

    def is_hit(file: Path) -> bool:
        if file == site or not file.is_relative_to(site):
            return file in files
        path = import_path(file, site)
        return path in new_folders or not new.isdisjoint(_starts(path))

    clashes = {file: foreign[file] for file in foreign if is_hit(file) and os.path.lexists(file)}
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
        f"then this again. Otherwise install {name} into another environment.",
        tuple(shown),
    )


def _starts(path: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [path[: length + 1] for length in range(len(path))]
