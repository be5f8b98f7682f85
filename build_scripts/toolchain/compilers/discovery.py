"""Helpers shared by the searches for CUDA toolkits and host compilers."""

import os
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import process
from apex_build.core.target import Interpreter

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Unusable:
    """A toolkit or compiler that was named or found, and the reason why it does not work."""

    path: Path
    origin: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path} ({self.origin}): {self.reason}"


def ask(*command: str | Path) -> process.Completed:
    """Run a compiler with a timeout, in the C locale and without the user's NVCC_* flags."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("NVCC_")}
    return process.run(command, env=env | {"LC_ALL": "C"}, timeout=_TIMEOUT_SECONDS)


def folders_in(variable: str) -> list[Path]:
    """Split a variable into folders. People append to CUDA_HOME as they do to PATH."""
    parts = os.environ.get(variable, "").split(os.pathsep)
    return [Path(os.path.abspath(os.path.expanduser(part))) for part in parts if part]


def conda_prefixes(interpreter: Interpreter | None) -> list[Path]:
    """Return the target's conda environment and the active one, where they exist."""
    own = [interpreter.prefix] if interpreter else []
    return [
        path for path in (*own, *folders_in("CONDA_PREFIX")) if os.path.isdir(path / "conda-meta")
    ]


def read(file: Path | None) -> str:
    """Return the first MB of a header or script, or "" if it cannot be read."""
    try:
        with open(file or os.devnull, encoding="utf-8", errors="replace") as stream:
            return stream.read(2**20)
    except OSError:
        return ""
