"""Walks a project, and reads the files that may import or declare a package."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Progress, Step, notify
from apex_build.project import declared
from apex_build.project.files import (
    MAX_PYTHON_BYTES,
    SETTINGS_FILE,
    ProjectFile,
    UnreadableFileError,
    reading,
)
from apex_build.project.needs import Declaration, Import, Mention, Needs, Wanted
from apex_build.project.own_modules import compiled_modules

MAX_ENTRIES = 1_000_000

_EXCLUDED = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_HIDDEN_BUT_READ = {".github", ".circleci", ".devcontainer", ".docker", ".ci"}
# These identify a virtual or conda environment, and the package that `init` writes.
_MARKERS = ("pyvenv.cfg", "conda-meta", SETTINGS_FILE)


def scan(wanted: Wanted, *paths: Path) -> Needs:
    """Return what these projects together ask of a package. Each is a folder or one file."""
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            cause = f"--for {path} is no file or folder."
            raise InputError("project-invalid", cause, "Give your project's folder.")
    paths = tuple({path.resolve(): path for path in paths}.values())
    projects = [_Project(path, wanted, is_named=len(paths) > 1).read() for path in paths]
    unread = tuple(line for project in projects for line in project.unread)
    idle = [str(p.path) for p in projects if not (p.imports or p.declarations or p.flags)]
    if len(idle) == len(projects):
        raise InputError(
            f"project-without-{wanted.name}",
            f"Found no import of {wanted.name} in {', '.join(idle)}, and nothing that installs it.",
            f"If a library that it uses needs {wanted.name}, give --for that library's folder, "
            "or use --ext.",
            unread[:10],
        )
    for name in idle:
        notify(Caution(f"Found no use of {wanted.name} in {name}."))
    return Needs(
        tuple(use for project in projects for use in project.imports),
        unread,
        tuple(entry for project in projects for entry in project.declarations),
        tuple(flag for project in projects for flag in project.flags),
        tuple(own for project in projects for own in project.own_modules),
    )


@dataclass
class _Project:
    path: Path
    wanted: Wanted
    is_named: bool  # its files are shown with its path, to tell them from another project's
    imports: list[Import] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    flags: list[Mention] = field(default_factory=list)
    own_modules: list[Mention] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def read(self) -> "_Project":
        notify(Step("project", f"Reading {self.path}"))
        is_folder = self.path.is_dir()
        root = self.path if is_folder else self.path.parent
        files = list(walk(root, self.wanted, self.unread)) if is_folder else [self.path]
        ranks = {file: declared.rank_of(file.absolute().as_posix()) for file in files}
        files.sort(key=lambda f: (-1, 0) if (rank := ranks[f]) is None else (rank, len(f.parts)))
        for done, path in enumerate(files, start=1):
            name = (path if self.is_named else path.relative_to(root)).as_posix()
            is_code = ranks[path] is None or path.suffix == ".py"
            try:
                with reading(path, name, MAX_PYTHON_BYTES if is_code else None) as file:
                    if ranks[path] is not None:
                        self._read_declared(file)
                    if is_code:
                        self._read_python(file, root)
            except UnreadableFileError as error:
                self.unread.append(f"{name}: {error.reason}")
            notify(Progress(done, len(files), "files read"))
        own = {module.name for module in self.own_modules}
        self.imports = [use for use in self.imports if use.name.partition(".")[0] not in own]
        return self

    def _read_declared(self, file: ProjectFile) -> None:
        found, flags = declared.read(file, self.wanted)
        counted = [entry for entry in found if not self.wanted.ignores(entry.url or "")]
        if counted or not found:
            self.declarations += counted
            self.flags += flags

    def _read_python(self, file: ProjectFile, root: Path) -> None:
        wanted, package = self.wanted, self.wanted.name.replace("-", "_")
        mentioned = {word for word in (package, *wanted.modules) if word.encode() in file.data}
        own = {word for word in mentioned - {package} if _is_own_module(word, file.path, root)}
        if not (roots := mentioned - own):
            return
        from apex_build.project.import_finder import find_imports

        source = decode_source(file.data)
        self.imports += find_imports(source, file.name, roots, wanted.subpackages)
        if "cpp_extension" in source:
            self.own_modules += compiled_modules(source, file.name, wanted.modules)


def walk(root: Path, wanted: Wanted, unread: list[str]) -> Iterator[Path]:
    """Yield a project's Python files and those that declare packages, outside its environments."""

    def report(error: OSError) -> None:
        unread.append(f"{os.path.relpath(error.filename, root)}: {error.strerror}")

    seen = 0
    for top, folders, names in os.walk(root, onerror=report):
        seen += len(folders) + len(names)
        if seen > MAX_ENTRIES:
            raise InputError(
                "project-too-large",
                f"{root} holds more than {MAX_ENTRIES:,} files and folders.",
                "Give the folder with the code alone.",
            )
        folders[:] = sorted(name for name in folders if not _is_excluded(Path(top, name), wanted))
        inside = Path(top).relative_to(root)
        is_hidden = any(part.startswith(".") for part in inside.parts)
        for name in sorted(names):
            is_code = name.endswith(".py") and not is_hidden
            is_read = is_code or declared.rank_of((inside / name).as_posix()) is not None
            if is_read and os.path.isfile(file := Path(top, name)):
                yield file


def _is_excluded(folder: Path, wanted: Wanted) -> bool:
    is_hidden = folder.name.startswith(".") and folder.name not in _HIDDEN_BUT_READ
    if is_hidden or folder.name in _EXCLUDED:
        return True
    return any(os.path.exists(folder / marker) for marker in (*_MARKERS, *wanted.tree_markers))


def _is_own_module(name: str, file: Path, root: Path) -> bool:
    """Return whether the project has its own module of that name, such as `syncbn`."""
    own = (f"{name}.py", f"{name}/__init__.py")
    return any((top / f).exists() for top in (file.parent, root) for f in own)
