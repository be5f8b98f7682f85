"""Decides what an install moves out of the environment."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from apex_build.builder.install.conflicts import declares_namespace
from apex_build.builder.install.installed import (
    Install,
    import_path,
    listed_files,
    listed_paths,
    top_level_names,
)
from apex_build.core.files import is_real_folder
from apex_build.core.target import Interpreter


def outgoing_paths(
    interpreter: Interpreter,
    present: Sequence[Install],
    incoming: Collection[Path],
    foreign: Collection[Path],
    own_folders: Collection[str],
) -> list[Path]:
    """Return the old installs, metadata first, and whatever is in the way of `incoming`.

    A package goes whole, with the files that were added to it; of a link, only the link goes.
    From a namespace package, or a folder that holds `foreign` files, only single files go.
    """
    site = interpreter.site_packages
    whole = [*(old.path for old in present), *(site / name for name in own_folders)]
    files = [file for old in present for file in _files_of(old, interpreter.prefix)]
    files += [*incoming, *(path for file in incoming for path in _hiding(file, site))]
    packages = {file.parent for file in files if import_path(file, file.parent) == ("__init__",)}
    shared = {
        top for folder in {file.parent for file in foreign} for top in (folder, *folder.parents)
    }

    def goes_whole(folder: Path) -> bool:
        is_package = folder in packages and not declares_namespace(folder / "__init__.py")
        return folder in whole or (folder not in shared and (is_package or folder.is_symlink()))

    paths = list(whole)
    for file in (file for file in dict.fromkeys(files) if file not in foreign):
        folders = [folder for folder in reversed(file.parents) if site in folder.parents]
        if folder := next(filter(goes_whole, folders), None):
            paths.append(folder)
        elif file in incoming or not is_real_folder(file):
            bytecode = (
                file.parent.glob(f"__pycache__/{file.stem}.*") if file.suffix == ".py" else ()
            )
            paths += [file, *bytecode]
    return [path for path in dict.fromkeys(paths) if path.exists() or path.is_symlink()]


def dropped_packages(
    site: Path, present: Sequence[Install], outgoing: Sequence[Path], staged: Path
) -> list[str]:
    """Name the outermost Python packages that go, and that the staged install does not bring."""
    new = _packages(staged.parent, staged.parent.iterdir())
    old = _packages(site, outgoing)
    for install in present:
        if install.kind == "egg":
            old |= _packages(install.path, [install.path])
        elif install.is_editable and (checkout := install.checkout):
            for root in (checkout, checkout / "src"):
                old |= _packages(root, {root / package[0] for package in new})
    lost = old - new
    return sorted(".".join(package) for package in lost if package[:-1] not in lost)


def _packages(root: Path, paths: Iterable[Path]) -> set[tuple[str, ...]]:
    """Return the import path, from `root`, of each regular package in or among `paths`."""
    files = (file for path in paths for file in (path, *path.glob("**/__init__.py")))
    inits = (file for file in files if file.name == "__init__.py" and root in file.parent.parents)
    names = (file.parent.relative_to(root).parts for file in inits)
    return {parts for parts in names if all(map(str.isidentifier, parts))}


def _files_of(install: Install, prefix: Path) -> Iterator[Path]:
    site, listed = install.path.parent, listed_paths(install.path)
    # Like pip, leave alone what a RECORD names outside the environment.
    yield from (path for path in listed if site in path.parents or prefix in path.parents)
    yield from listed_files(install.path)
    for name in () if listed else top_level_names(install.path):
        yield from (site / name / "__init__.py", site / f"{name}.py")


def _hiding(file: Path, site: Path) -> Iterator[Path]:
    """Yield what Python would import in place of the module `file`."""
    name = import_path(file, file.parent)[0]
    if name != file.name and name.isidentifier() and site in file.parents:
        yield from file.parent.glob(f"{name}/__init__.py")
        if ".cp" not in file.name:
            yield from file.parent.glob(f"{name}.cp*")
