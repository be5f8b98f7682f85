"""Finds the lock files and requirements that would undo an --install."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.core.text import redact
from apex_build.project import declared
from apex_build.project.needs import Declaration

_SYNC = {"uv.lock": "uv sync", "poetry.lock": "poetry sync"}


@dataclass(frozen=True)
class Undoing:
    file: Path
    line: int | None  # None for a lock file that has no apex
    effect: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''} {self.effect}"


def what_undoes_install(folder: Path, version: str | None = None) -> list[Undoing]:
    """Return what, at the top of a project, would remove or replace an installed apex.

    What names the package of `apex-build init`, or the installed `version`, does neither.
    """
    files = dict(_read_top(folder))
    found = [
        Undoing(file, entry.line, _effect(entry))
        for file, entries in files.items()
        for entry in entries
        if not _keeps(entry, file, folder, version)
    ]
    # A lock file is made again when pyproject.toml has a dependency that it lacks.
    if not files.get(folder / "pyproject.toml"):
        for name, sync in _SYNC.items():
            if files.get(folder / name) == []:
                found.append(Undoing(folder / name, None, f"has no apex, so `{sync}` removes it"))
    return found


def _read_top(folder: Path) -> Iterator[tuple[Path, list[Declaration]]]:
    """Yield each file that an installer reads. One that cannot be read installs nothing."""
    with suppress(OSError):
        for file in sorted([*folder.glob("*"), *folder.glob("requirements/*")]):
            name = file.relative_to(folder).as_posix()
            if declared.is_requirements_file(name) and name[0] != "." and os.path.isfile(file):
                with suppress(*declared.UNREADABLE):
                    entries = declared.read(file, name)
                    yield file, [entry for entry in entries if isinstance(entry, Declaration)]


def _keeps(entry: Declaration, file: Path, folder: Path, version: str | None) -> bool:
    if version and version in (entry.path or entry.version):
        return True
    # pip takes a path from the working folder, and other tools from the file's.
    path = (entry.path or "").partition("#")[0].rpartition("}/")[2]  # as after ${PROJECT_ROOT}
    marks = (start / path / declared.SETTINGS_FILE for start in (folder, file.parent))
    return bool(path) and any(map(os.path.isfile, marks))


def _effect(entry: Declaration) -> str:
    command = f"`{_SYNC[entry.file]}`" if entry.file in _SYNC else "installing it"
    if where := entry.url or entry.path:
        return f"takes apex from {redact(where)}, so {command} replaces this wheel"
    return f"asks an index for apex, so {command} can bring PyPI's unrelated package instead"
