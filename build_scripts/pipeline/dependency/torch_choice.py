"""Works out which torch an installer is about to put beside the package.

An isolated build may not see the environment's torch, and the one that it sees may be about to be
replaced. Each installer gives other evidence, so each has a function here.
"""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet

from apex_build.core import process
from apex_build.core.errors import ApexBuildError, UnsupportedError
from apex_build.core.target import Interpreter
from apex_build.pipeline.dependency.instructions import MATCH_RUNTIME, NO_ISOLATION
from apex_build.pipeline.dependency.package import StubPackage, cache_key, folder_key
from apex_build.project.files import reading
from apex_build.project.torch_pins import Pin, PinFile, leaves_torch_out, read_files
from apex_build.toolchain.python.interpreter import find_interpreter, pythons_to_try
from apex_build.toolchain.python.project_environment import project_environment
from apex_build.toolchain.python.torch_release import TorchRelease, predict_target, torch_release

_UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


@dataclass(frozen=True)
class Torch:
    """The torch to build for: one that is on this machine, or else one to download."""

    requirement: str  # admits no other
    interpreter: Interpreter | None = None
    release: TorchRelease | None = None


class _UnknownError(Exception):
    """Holds why the torch is not known, and the fix."""


def choose_torch(
    package: StubPackage, installer: str, executable: str, python: str, command: str = ""
) -> Torch:
    """Return the torch to build for, or raise `torch-unknown` with the line to add.

    `command` is poetry's, such as "install", if it is known.
    """
    try:
        if installer == "poetry":
            return _under_poetry(package, executable, python, command)
        return (_under_pip if installer == "pip" else _under_uv)(package, executable, python)
    except _UnknownError as error:
        reason, fix = error.args
        if installer != "poetry":
            for_uv = MATCH_RUNTIME.format(name=package.name)
            fix += f"\nWith uv, this in the topmost pyproject.toml does instead:\n{for_uv}"
        cause = f"{package.name} must be built for one torch. The installer does not show which"
        raise UnsupportedError("torch-unknown", f"{cause}, and {reason}.", fix) from None


def _under_pip(package: StubPackage, executable: str, python: str) -> Torch:
    """Take the first pin. pip is told to install just that torch, so a wrong one is a conflict."""
    files = [file for file in read_files(package.torch_from, python) if not file.is_lock]
    files.sort(key=lambda file: not package.is_named_in(file.text))
    files.append(package.own_pins)
    first = min(files, key=lambda file: (not file.is_exact, not file.pins))
    seen = _with_torch(executable)
    return _if_admitted(seen, first.pins) or _pinned([first], files, executable, python)


def _under_uv(package: StubPackage, executable: str, python: str) -> Torch:
    """Take what match-runtime shows, else the pin of every file that may be being installed."""
    seen = _with_torch(executable)
    matches_runtime, leaves_it_out, indexes = _uv_settings(package, python)
    if leaves_it_out:
        return _outside_uv(package, seen)
    if seen and matches_runtime:
        return _installed(seen)
    files = read_files((f for f in package.torch_from if f.name != "poetry.lock"), python, indexes)
    inputs = [file for file in files if file.is_exact or package.is_named_in(file.text)]
    # A lock or requirements file that is made from pyproject.toml says more than it does.
    made = [file for file in inputs if file.path.suffix != ".toml"]
    versions = [str(pin.release) for file in made for pin in file.pins if pin.release]
    inputs = [file for file in inputs if file in made or not _admits_any(file.pins, versions)]
    if (own := package.own_pins).is_exact:
        inputs = [file if file.is_exact else own for file in inputs] or [own]
    if seen and _admits_any([p for f in inputs for p in f.pins], [seen.listed_torch]):
        if not any(str(p.release) == seen.target.torch for f in inputs for p in f.pins):
            return _outside_uv(package, seen)
        _require_watched(package, inputs)
        return _installed(seen)
    torch = _pinned(inputs or [own], files, executable, python)
    _require_watched(package, inputs)
    for file in inputs:
        if not file.is_lock:
            _require_no_other_build(file.pins[0], executable)
    return torch


def _outside_uv(package: StubPackage, seen: Interpreter | None) -> Torch:
    """Take the environment's own torch, provided that uv would notice another in its place."""
    if not seen:
        no_isolation = NO_ISOLATION.format(name=package.name)
        raise UnsupportedError(
            "torch-unknown",
            f"The project has uv leave torch out, and the build of {package.name} sees none.",
            "Make the environment with `uv venv --system-site-packages`, where torch is installed, "
            f"and add this to the topmost pyproject.toml:\n{no_isolation}",
        )
    if not package.watches(seen.torch_dir):
        project = next(iter(package.torch_from), package.file).parent
        key = folder_key(seen.torch_dir, package.file.parent, project)
        raise _unwatched(package, seen.torch_dir, key)
    return _installed(seen)


def _under_poetry(package: StubPackage, executable: str, python: str, command: str) -> Torch:
    """Take the torch that poetry has just installed, or the one that it has locked.

    `poetry add` and `update` install torch first, and write their files last.
    `poetry install` and `sync` read the lock, and install both at once.
    """
    locks = (file for file in package.torch_from if file.name == "poetry.lock")
    lock = next(locks, package.file.parent.parent / "poetry.lock")
    files = read_files([lock], python) or read_files([lock.with_name("pyproject.toml")], python)
    seen = _with_torch(_poetry_python(lock.parent, executable))
    if seen and (command in ("add", "update") or not lock.exists()):
        return _installed(seen)
    if torch := _if_admitted(seen, [pin for file in files for pin in file.pins]):
        return torch
    torch = _pinned(files or [package.own_pins], files, executable, python)
    if seen and command not in ("install", "sync"):
        raise _UnknownError(
            f"{lock} has another than the installed {seen.listed_torch}",
            "Lock the one that you want with `poetry add --lock torch==VERSION`, "
            "and run `poetry run pip install torch==VERSION` before `poetry install`.",
        )
    return torch


def _pinned(
    inputs: Sequence[PinFile], files: Sequence[PinFile], executable: str, python: str
) -> Torch:
    """Return the one release that all of `inputs` pin. `files` are those that a pin may go in."""
    pins = [pin for file in inputs for pin in file.pins]
    releases = {str(pin.release): f"{pin.release} in {pin.file}" for pin in pins if pin.release}
    if len(releases) > 1:
        raise _UnknownError(
            f"the project has several: {'; '.join(releases.values())}",
            "Make these agree, or drop a file that is not installed from the package's torch-from.",
        )
    if loose := [file for file in inputs if not file.is_exact]:
        where = next((f for f in (*loose, *files) if f in files and not f.is_lock), loose[0])
        fix = f"Add a line such as torch==2.6.0 to the dependencies in {where.path}."
        raise _UnknownError("the project does not pin exactly one", fix)
    pin, release = next((pin, pin.release) for pin in pins if pin.release)
    requirement = f"torch=={release}" if "+" in str(pin.versions) else release.requirement
    # Any environment with just that torch spares its download.
    for other in map(_with_torch, [_default_environment(executable), *pythons_to_try(None)]):
        if other and other.target == predict_target(release, python):
            return Torch(requirement, other)
    return Torch(requirement, release=release)


def _uv_settings(package: StubPackage, python: str) -> tuple[bool, bool, list[str]]:
    """Return whether [tool.uv] has match-runtime, whether it leaves torch out, and its indexes.

    In a workspace the root's table counts, which `init` lists last.
    """
    projects = [file for file in package.torch_from if file.suffix == ".toml" and file.is_file()]
    if not projects:
        return False, False, []
    with reading(projects[-1]) as file:
        uv = file.tables().get("tool", {}).get("uv", {})
        extras = uv.get("extra-build-dependencies", {}).get(package.name, ())
        indexes = [each["url"] for each in uv.get("index", ()) if not each.get("explicit")]
        matches_runtime = {"requirement": "torch", "match-runtime": True} in extras
        return matches_runtime, leaves_torch_out(uv, python), indexes


def _require_watched(package: StubPackage, files: Sequence[PinFile]) -> None:
    """Refuse a pin from a file that could change without uv asking for a new wheel."""
    for path in (path for file in files for path in (file.path, *file.included)):
        if not package.watches(path):
            name = Path(os.path.relpath(path, package.file.parent)).as_posix()
            raise _unwatched(package, path, cache_key("file", name))


def _unwatched(package: StubPackage, path: Path, key: str) -> UnsupportedError:
    cause = f"uv would keep this wheel after a change of torch in {path}."
    fix = f"Add this to the cache-keys in {package.file}:\n{key}"
    return UnsupportedError("pin-unwatched", cause, fix)


def _require_no_other_build(pin: Pin, executable: str) -> None:
    """Refuse a pin that admits several builds of torch, if `uv pip` may take another one."""
    release = pin.release
    assert release
    if (backend := os.environ.get("UV_TORCH_BACKEND")) and backend != release.variant:
        fix = f"Unset it, and pin the variant in {pin.file}, as in torch=={release}."
        raise _UnknownError(f"UV_TORCH_BACKEND={backend} chooses the variant", fix)
    for name in _UV_INDEXES:  # uv cannot be told to watch these, as they may hold a login
        for url in os.environ.get(name, "").split():
            other = torch_release(release.version, url)
            if other.variant not in (None, release.variant) and pin.admits(str(other)):
                fix = f"Write torch=={other} in {pin.file}."
                raise _UnknownError(f"{name} chooses the variant", fix)
    kept = _with_torch(_default_environment(executable))
    if kept and pin.admits(version := kept.listed_torch):
        wanted = str(release) if release.variant else str(release.version)
        if wanted not in (kept.target.torch, version):
            raise _UnknownError(
                f"{pin.file} admits both {release} and the {kept.target.torch} in {kept.prefix}",
                f"Write torch=={version} there.",
            )


def _default_environment(executable: str) -> str | Path | None:
    """Return the environment that `uv pip` takes by default. An active one shows only on PATH."""
    first = shutil.which("python", path=_users_path(executable))
    is_active = first and (Path(first).parent.parent / "pyvenv.cfg").is_file()
    return first if is_active else project_environment() or first


def _poetry_python(project: Path, executable: str) -> str | None:
    """Ask poetry for the project's Python. It has made the build's environment, which names it."""
    maker = None
    with suppress(OSError):
        settings = (Path(executable).parent.parent / "pyvenv.cfg").read_text(encoding="utf-8")
        maker = re.search(r"(?m)^command = (.+) -m virtualenv ", settings)
    poetry = [maker[1], "-m", "poetry"] if maker else ["poetry"]
    env = {**os.environ, "PATH": _users_path(executable)}
    # `poetry env info` has no answer under virtualenvs.create = false.
    ask = ["run", "python", "-c", "import sys; print(sys.executable)"]
    answer = process.run([*poetry, *ask], cwd=project, env=env)
    if python := next(filter(os.path.isfile, answer.output.splitlines()), None):
        return python
    raise UnsupportedError(
        "torch-unknown",
        f"It must be built for the torch in poetry's environment, and {project} shows none.",
        "Put poetry on PATH, and check that `poetry run python` works there.",
        answer.tail(3),
    )


def _users_path(executable: str) -> str:
    """Return PATH without the build's own environment."""
    return os.pathsep.join(p for p in os.get_exec_path() if Path(p) != Path(executable).parent)


def _admits_any(pins: Sequence[Pin], versions: Sequence[str]) -> bool:
    pins = pins or [Pin(Path(), SpecifierSet())]
    return any(pin.admits(version) for pin in pins for version in versions)


def _if_admitted(seen: Interpreter | None, pins: Sequence[Pin]) -> Torch | None:
    return _installed(seen) if seen and _admits_any(pins, [seen.listed_torch]) else None


def _installed(interpreter: Interpreter) -> Torch:
    return Torch(f"torch==={interpreter.listed_torch}", interpreter)


def _with_torch(python: str | Path | None) -> Interpreter | None:
    with suppress(ApexBuildError):
        return find_interpreter(str(python)) if python else None
    return None
