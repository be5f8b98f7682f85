"""Finds the lock files and requirements that would undo an --install."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.core.events import Caution, notify
from apex_build.core.target import Interpreter
from apex_build.core.text import redact
from apex_build.project import declared
from apex_build.project.files import SETTINGS_FILE, UnreadableFileError, reading
from apex_build.project.needs import Declaration, Wanted

_SYNC = {"uv.lock": "uv sync", "poetry.lock": "poetry sync"}


@dataclass(frozen=True)
class ReinstallRisk:
    file: Path
    line: int | None  # None for a lock file that lacks the package
    effect: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''} {self.effect}"


def warn_if_undone(
    name: str,
    wheel: Path,
    interpreter: Interpreter,
    projects: Sequence[Path],
    *,
    unrelated_on_pypi: bool = False,
) -> None:
    """Warn of lock files and requirements that would remove or replace the installed wheel."""
    folders = [Path.cwd(), *(path if path.is_dir() else path.parent for path in projects)]
    if (interpreter.prefix / "pyvenv.cfg").exists():
        folders.append(interpreter.prefix.parent)
    for folder in dict.fromkeys(folder.resolve() for folder in folders):
        if found := reinstall_risks(name, folder, wheel.name.split("-")[1], unrelated_on_pypi):
            fix = (
                f"To keep it, run `apex-build init` in {folder} with the same build options, "
                f"and declare {name} as that prints."
            )
            notify(Caution("\n  ".join(["This install can be undone:", *map(str, found), fix])))


def reinstall_risks(
    name: str, folder: Path, version: str | None = None, unrelated_on_pypi: bool = False
) -> list[ReinstallRisk]:
    """Return what, at the top of a project, would remove or replace an installed package.

    What names the package of `apex-build init`, or the installed `version`, does neither.
    """
    files = dict(_read_top(folder, Wanted(name)))
    found = [
        ReinstallRisk(file, entry.line, _effect(entry, name, unrelated_on_pypi))
        for file, entries in files.items()
        for entry in entries
        if not _keeps(entry, file, folder, version)
    ]
    # A lock file is made again when pyproject.toml has a dependency that it lacks.
    if not files.get(folder / "pyproject.toml"):
        for lock, sync in _SYNC.items():
            if files.get(folder / lock) == []:
                effect = f"has no {name}, so `{sync}` removes it"
                found.append(ReinstallRisk(folder / lock, None, effect))
    return found


def _read_top(folder: Path, wanted: Wanted) -> Iterator[tuple[Path, list[Declaration]]]:
    """Yield each file that an installer reads. One that cannot be read installs nothing."""
    with suppress(OSError):
        for path in sorted([*folder.glob("*"), *folder.glob("requirements/*")]):
            name = path.relative_to(folder).as_posix()
            if declared.is_requirements_file(name) and name[0] != "." and os.path.isfile(path):
                with suppress(UnreadableFileError), reading(path, name) as file:
                    yield path, declared.read(file, wanted)[0]


def _keeps(entry: Declaration, file: Path, folder: Path, version: str | None) -> bool:
    if version and version in (entry.path or entry.version):
        return True
    # pip takes a path from the working folder, and other tools from the file's.
    path = (entry.path or "").partition("#")[0].rpartition("}/")[2]  # as after ${PROJECT_ROOT}
    marks = (start / path / SETTINGS_FILE for start in (folder, file.parent))
    return bool(path) and any(map(os.path.isfile, marks))


def _effect(entry: Declaration, name: str, unrelated_on_pypi: bool) -> str:
    command = f"`{_SYNC[entry.file]}`" if entry.file in _SYNC else "installing it"
    if where := entry.url or entry.path:
        return f"takes {name} from {redact(where)}, so {command} replaces this wheel"
    other = "PyPI's unrelated package" if unrelated_on_pypi else "another build"
    return f"asks an index for {name}, so {command} can bring {other} instead"
