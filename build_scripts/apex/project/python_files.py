"""Finds the files of a project that may import apex, and reads them."""

import os
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from apex_build.apex.revisions import Import, Needs
from apex_build.apex.revisions.history import modules
from apex_build.core.errors import InputError

MAX_ENTRIES = 1_000_000
MAX_FILE_BYTES = 2_000_000

_EXCLUDED = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
# These identify a virtual environment, a conda environment, a checkout of apex and its package.
_MARKERS = (
    "pyvenv.cfg",
    "conda-meta",
    "csrc/amp_C_frontend.cpp",
    "multi_tensor_apply/multi_tensor_apply.py",
)


def scan(path: Path) -> Needs:
    """Return the imports of apex in a Python file, or in all those under a folder."""
    if not (path.is_dir() or path.is_file()):
        cause = f"--for {path} is no file or folder."
        raise InputError("project-invalid", cause, "Give your project's folder.")
    root = path if path.is_dir() else path.parent
    imports: list[Import] = []
    unread: list[str] = []
    for file in list(_python_files(path, unread)) if path.is_dir() else [path]:
        try:
            imports += _imports_in(file, root)
        except (OSError, SyntaxError, UnicodeError) as error:
            unread.append(f"{file.relative_to(root).as_posix()}: {_reason(error)}")
    if not imports:
        raise InputError(
            "project-without-apex",
            f"Found no import of apex in {path}.",
            "If a library that it uses needs apex, give --for that library's folder, or use --ext.",
            tuple(unread[:10]),
        )
    return Needs(tuple(imports), tuple(unread))


def _python_files(root: Path, unread: list[str]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        unread.append(f"{os.path.relpath(error.filename, root)}: {_reason(error)}")

    seen = 0
    for top, folders, names in os.walk(root, onerror=report):
        seen += len(folders) + len(names)
        if seen > MAX_ENTRIES:
            raise InputError(
                "project-too-large",
                f"{root} holds more than {MAX_ENTRIES:,} files and folders.",
                "Give --for the folder with the code alone.",
            )
        folders[:] = sorted(name for name in folders if not _is_excluded(Path(top, name)))
        files = (Path(top, name) for name in sorted(names) if name.endswith(".py"))
        yield from filter(os.path.isfile, files)


def _is_excluded(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _EXCLUDED:
        return True
    return any(os.path.exists(folder / marker) for marker in _MARKERS)


def _imports_in(file: Path, root: Path) -> list[Import]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise OSError(f"larger than {MAX_FILE_BYTES // 1_000_000} MB")
    content = file.read_bytes()
    mentioned = {name for name in ("apex", *modules()) if name.encode() in content}
    roots = {name for name in mentioned if not _is_own_module(name, file, root)}
    if not roots:
        return []
    from apex_build.apex.project.import_finder import find_imports

    return find_imports(decode_source(content), file.relative_to(root).as_posix(), roots)


def _is_own_module(name: str, file: Path, root: Path) -> bool:
    """Return whether the project has its own module of that name, such as `syncbn`."""
    own = (f"{name}.py", f"{name}/__init__.py")
    return name != "apex" and any((top / f).exists() for top in (file.parent, root) for f in own)


def _reason(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
