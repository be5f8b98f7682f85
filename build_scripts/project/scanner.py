"""Walks a project, and reads the files that may import or declare apex."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path

from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Progress, Step, notify
from apex_build.packages.apex.revisions.history import modules
from apex_build.project import declared
from apex_build.project.needs import Declaration, Import, Mention, Needs
from apex_build.project.own_modules import compiled_modules

MAX_ENTRIES = 1_000_000
MAX_FILE_BYTES = 2_000_000

_EXCLUDED = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_HIDDEN_BUT_READ = {".github", ".circleci", ".devcontainer", ".docker", ".ci"}
# These identify a virtual or conda environment, and apex: a checkout, its package, or `init`'s.
_MARKERS = (
    "pyvenv.cfg",
    "conda-meta",
    "csrc/amp_C_frontend.cpp",
    "multi_tensor_apply/multi_tensor_apply.py",
    declared.SETTINGS_FILE,
)
# AMD's fork, which a project installs in place of NVIDIA's for other GPUs.
_ROCM = re.compile(r"(?i)[/:]rocm\w*/")


def scan(*paths: Path) -> Needs:
    """Return what these projects together ask of apex. Each is a folder or one file."""
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            cause = f"--for {path} is no file or folder."
            raise InputError("project-invalid", cause, "Give your project's folder.")
    paths = tuple({path.resolve(): path for path in paths}.values())
    projects = [_Project(path, is_named=len(paths) > 1).read() for path in paths]
    unread = tuple(line for project in projects for line in project.unread)
    idle = [str(p.path) for p in projects if not (p.imports or p.declarations or p.flags)]
    if len(idle) == len(projects):
        raise InputError(
            "project-without-apex",
            f"Found no import of apex in {', '.join(idle)}, and nothing that installs it.",
            "If a library that it uses needs apex, give --for that library's folder, or use --ext.",
            unread[:10],
        )
    for name in idle:
        notify(Caution(f"Found no use of apex in {name}."))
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
        files = list(_files(root, self.unread)) if is_folder else [self.path]
        ranks = {file: declared.rank_of(file.absolute().as_posix()) for file in files}
        files.sort(key=lambda f: (-1, 0) if (rank := ranks[f]) is None else (rank, len(f.parts)))
        for done, file in enumerate(files, start=1):
            rank = ranks[file]
            name = (file if self.is_named else file.relative_to(root)).as_posix()
            try:
                if rank is not None:
                    self._read_declared(file, name)
                if rank is None or file.suffix == ".py":
                    self._read_python(file, name, root)
            except declared.UNREADABLE as error:
                self.unread.append(f"{name}: {_reason(error)}")
            notify(Progress(done, len(files), "files read"))
        own = {module.name for module in self.own_modules}
        self.imports = [use for use in self.imports if use.name.partition(".")[0] not in own]
        return self

    def _read_declared(self, file: Path, name: str) -> None:
        entries = declared.read(file, name)
        found = [entry for entry in entries if isinstance(entry, Declaration)]
        for_cuda = [entry for entry in found if not _ROCM.search(entry.url or "")]
        if for_cuda or not found:
            self.declarations += for_cuda
            self.flags += (entry for entry in entries if isinstance(entry, Mention))

    def _read_python(self, file: Path, name: str, root: Path) -> None:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise OSError(f"larger than {MAX_FILE_BYTES // 1_000_000} MB")
        content = file.read_bytes()
        mentioned = {word for word in ("apex", *modules()) if word.encode() in content}
        if not (roots := {word for word in mentioned if not _is_own_module(word, file, root)}):
            return
        from apex_build.project.import_finder import find_imports

        source = decode_source(content)
        self.imports += find_imports(source, name, roots)
        if "cpp_extension" in source:
            self.own_modules += compiled_modules(source, name)


def _files(root: Path, unread: list[str]) -> Iterator[Path]:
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
        inside = Path(top).relative_to(root)
        is_hidden = any(part.startswith(".") for part in inside.parts)
        for name in sorted(names):
            is_code = name.endswith(".py") and not is_hidden
            is_read = is_code or declared.rank_of((inside / name).as_posix()) is not None
            if is_read and os.path.isfile(file := Path(top, name)):
                yield file


def _is_excluded(folder: Path) -> bool:
    if (
        folder.name.startswith(".") and folder.name not in _HIDDEN_BUT_READ
    ) or folder.name in _EXCLUDED:
        return True
    return any(os.path.exists(folder / marker) for marker in _MARKERS)


def _is_own_module(name: str, file: Path, root: Path) -> bool:
    """Return whether the project has its own module of that name, such as `syncbn`."""
    own = (f"{name}.py", f"{name}/__init__.py")
    return name != "apex" and any((top / f).exists() for top in (file.parent, root) for f in own)


def _reason(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
