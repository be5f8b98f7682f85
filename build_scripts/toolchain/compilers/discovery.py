"""What the search for toolkits and the search for host compilers have in common."""

import os
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import process
from apex_build.core.target import Interpreter

_ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Unusable:
    """Something that was named or looked like a compiler, and is none."""

    path: Path
    origin: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path} ({self.origin}): {self.reason}"


def ask(*command: str | Path) -> process.Completed:
    """Put a question to a compiler, which must neither hang the search nor answer in French."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("NVCC_")}
    return process.run(command, env=env | {"LC_ALL": "C"}, timeout=_ANSWER_SECONDS)


def folders_in(variable: str) -> list[Path]:
    """Read any variable as a list, since people append to CUDA_HOME as they do to PATH."""
    parts = os.environ.get(variable, "").split(os.pathsep)
    return [Path(os.path.abspath(os.path.expanduser(part))) for part in parts if part]


def conda_prefixes(interpreter: Interpreter | None) -> list[Path]:
    """The target's own environment, which need not be active, and the active one."""
    own = [interpreter.prefix] if interpreter else []
    return [
        path for path in (*own, *folders_in("CONDA_PREFIX")) if os.path.isdir(path / "conda-meta")
    ]


def read(file: Path) -> str:
    """A header or script; empty if it cannot be read."""
    try:
        with file.open(encoding="utf-8", errors="replace") as stream:
            return stream.read(2**20)
    except OSError:
        return ""
