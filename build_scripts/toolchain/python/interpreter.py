"""Finds the Python to build for, and runs the scripts of resources/scripts/ in it."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from apex_build.core import process
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Note, notify
from apex_build.core.tables import SCRIPTS
from apex_build.core.target import Interpreter, Runtime, Target
from apex_build.toolchain.python.project_environment import project_environment


class ScriptError(ApexBuildError):
    """A script raised, crashed or timed out before it printed its result."""

    def __init__(self, python: Path, script: str, completed: process.Completed) -> None:
        ending = (
            "did not finish" if completed.timed_out else f"ended with status {completed.status}"
        )
        cause = f"{python} {ending} while running {script}.py."
        super().__init__("target-failed", cause, "Run `apex-build doctor`.", completed.tail())


def run_script(python: Path, script: str, argument: Any = None, *, timeout: float) -> Any:
    """Run one of resources/scripts/ with a JSON argument. Return the last JSON that it prints."""
    completed = process.run(script_command(python, script, argument), timeout=timeout)
    for line in reversed(completed.output.split("\n") if completed.ok else []):
        if line.startswith("{"):
            with suppress(ValueError):
                return json.loads(line)
    raise ScriptError(python, script, completed)


def script_command(python: Path, script: str, argument: Any) -> list[str | Path]:
    return [python, "-B", SCRIPTS / f"{script}.py", json.dumps(argument, default=os.fspath)]


def find_interpreter(python: str | None) -> Interpreter:
    """Probe the interpreter that `python` names, else the first candidate that has torch."""
    tried = []
    chosen = pythons_to_try(python)
    for executable in dict.fromkeys(chosen if python else chain(chosen, _on_path())):
        try:
            facts = _probe(executable)
        except InputError:
            if executable in chosen:
                raise
            tried.append(f"{executable} does not run as Python 3")  # the Microsoft Store's stub
            continue
        if facts["torch"]:
            if not python:
                _mention_project(Path(facts["prefix"]), executable)
            return _parse_interpreter(facts)
        tried.append(f"no torch in {executable}")
    raise UnsupportedError(
        "torch-missing",
        "The wheel is built against torch, and none was found.",
        "Activate the environment that has torch, or name its interpreter with --python. "
        "To build for a torch that is not installed, give --torch VERSION.",
        tuple(tried),
    )


def _mention_project(prefix: Path, executable: Path) -> None:
    if not (project := project_environment()):
        return
    if project.resolve() != prefix.resolve():
        notify(Note(f"Using {executable}. For the project's own, give --python {project}."))
    elif os.environ.get("VIRTUAL_ENV") != str(project):
        notify(Note(f"Using the project's environment, {project}."))


def pythons_to_try(python: str | None) -> list[Path]:
    if python:
        return [_find_named(python)]
    active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    in_project = (project := project_environment()) and _python_in(project)
    found = [*(_python_in(Path(prefix)) for prefix in active), Path(sys.executable), in_project]
    return list(dict.fromkeys(filter(None, found)))


def _on_path() -> Iterator[Path]:
    names = ("python", "py", "python3") if sys.platform == "win32" else ("python3", "python")
    return map(Path, filter(None, map(shutil.which, names)))


def _python_in(prefix: Path) -> Path | None:
    places = (prefix / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((place.absolute() for place in places if place.exists()), None)


def _find_named(python: str) -> Path:
    path = Path(os.path.expanduser(python))
    command = _command_for(python) if re.fullmatch(r"3\.\d+t?", python) else str(path)
    if found := (os.path.isdir(path) and _python_in(path)) or shutil.which(command):
        return Path(found).absolute()  # not resolved: a venv's python is a link out of the venv
    raise InputError(
        "python-missing",
        f"--python {python} is not a program that can be run.",
        "Give the path of an interpreter, or the folder of an environment.",
    )


def _command_for(version: str) -> str:
    """Name the Python of a version. Windows has no python3.N, so ask its launcher there."""
    if sys.platform == "win32":
        code = "import json, sys; print(json.dumps(sys.executable))"
        if (answer := process.run(["py", f"-{version}", "-c", code], timeout=120)).ok:
            return str(json.loads(answer.tail(1)[0]))
    return f"python{version}"


def _probe(executable: Path) -> dict[str, Any]:
    try:
        facts: dict[str, Any] = run_script(executable, "probe", timeout=120)
    except ScriptError as error:
        raise InputError(
            "python-unsupported",
            f"{executable} is not a working Python 3.6 or newer.",
            "Name another with --python.",
            error.finding.evidence[-3:],
        ) from error
    return facts


def _parse_interpreter(facts: dict[str, Any]) -> Interpreter:
    search_path = tuple(map(Path, facts["path"]))
    return Interpreter(
        executable=Path(facts["executable"]),
        target=_parse_target(facts),
        runtime=Runtime(**facts["runtime"]),
        prefix=Path(facts["prefix"]),
        site_packages=Path(facts["site_packages"]),
        include_dir=Path(facts["include_dir"]),
        torch_dir=Path(facts["torch"]["folder"]),
        nvidia_dirs=tuple(p / "nvidia" for p in search_path if (p / "nvidia").is_dir()),
        packages=facts["packages"],
        search_path=search_path,
    )


def _parse_target(facts: dict[str, Any]) -> Target:
    torch = facts["torch"]
    try:
        version = Version(torch["version"] or "")
    except InvalidVersion as error:
        raise UnsupportedError(
            "torch-broken",
            f"The torch in {torch['folder']} has no readable version.py.",
            "Install torch again.",
        ) from error
    official = not version.is_prerelease and re.fullmatch(r"|cpu|cu\d+|rocm.*", version.local or "")
    return Target(
        python=facts["python"],
        abi=facts["abi"],
        platform=facts["platform"],
        torch=torch["version"],
        cuda=torch["cuda"] and ".".join(torch["cuda"].split(".")[:2]),
        cxx11_abi=torch["cxx11_abi"],
        torch_commit=None if official else torch["commit"],
        hip=torch["hip"],
        torch_git_version=torch["commit"],
        torch_debug=torch["debug"],
    )


def runtime_of(executable: Path) -> Runtime:
    return Runtime(**_probe(executable)["runtime"])
