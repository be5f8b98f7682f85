"""Finds, or fetches, the Python that an environment is made from."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from apex_build.core import process
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Note, notify
from apex_build.toolchain.download import conda
from apex_build.toolchain.python.torch_release import own_python

_DESCRIBE = """
import json, os, sys, sysconfig
mark = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
header = os.path.join(sysconfig.get_path("include"), "Python.h")
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2] + mark, os.path.isfile(header)]))
"""


@dataclass(frozen=True)
class Python:
    executable: Path
    version: str
    has_headers: bool


def named(python: str) -> Python:
    """Inspect the interpreter that --python names by path, command or environment folder."""
    path = Path(python).expanduser()
    command = executable_in(path) if path.is_dir() else shutil.which(str(path))
    if found := command and _inspect(command):
        return found
    raise InputError(
        "python-missing",
        f"--python {python} is not a Python that can be run.",
        "With --torch, give a version such as 3.12, or the path of an interpreter.",
    )


def obtain(version: str, prefix: Path, log: Path) -> Path:
    """Find that Python, with its headers, on this machine, or fetch it into `prefix`."""
    for found in map(_inspect, _candidates(version)):
        if found and found.version == version and found.has_headers:
            return found.executable
    if not conda.subdir():
        raise _missing(version)
    notify(
        Note(f"Downloading Python {version} from conda-forge: about 50 MB, under the PSF licence.")
    )
    build = "=*t" if version.endswith("t") else ""
    specs = [f"python={version.removesuffix('t')}{build}"]
    try:
        conda.create_prefix(prefix, specs, offline=False, log=log, purpose=f"Python {version}")
    except UnsupportedError as error:
        raise _missing(version) if error.finding.id == "package-missing" else error from None
    return executable_in(prefix)


def executable_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def _candidates(version: str) -> Iterator[str | Path]:
    if version == own_python():
        yield sys.executable
    flags = ("--system", "--no-project", "--no-config", "--no-cache", "--no-python-downloads")
    found = process.run([find_uv_bin(), "python", "find", *flags, version], timeout=60)
    yield from found.tail(1) if found.ok else ()
    # pyenv's shims answer only for the active version.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    pattern = f"versions/{version.removesuffix('t')}.*/bin/python"
    yield from sorted(pyenv.glob(pattern), reverse=True)


def _inspect(command: str | Path) -> Python | None:
    answer = process.run([command, "-I", "-c", _DESCRIBE], timeout=60)
    try:
        executable, version, has_headers = json.loads("".join(answer.tail(1)))
    except (TypeError, ValueError):
        return None
    return Python(Path(executable), version, has_headers)


def _missing(version: str) -> UnsupportedError:
    return UnsupportedError(
        "python-missing",
        f"No Python {version} with its headers is on this machine, and none can be fetched.",
        "Check the version. If it exists, install it and give its path to --python.",
    )
