"""Makes the environment for a `--torch`, once, with uv."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from apex_build.core import home, process
from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.events import Note, Notify, Progress
from apex_build.core.tables import table
from apex_build.core.target import Interpreter, Target
from apex_build.core.text import redact
from apex_build.toolchain.download import indexes
from apex_build.toolchain.download.download_errors import MAKE_ROOM, download_error, offline_error
from apex_build.toolchain.download.indexes import Indexes
from apex_build.toolchain.download.wheels import abi_tag, scratch_in
from apex_build.toolchain.python import base_python
from apex_build.toolchain.python.interpreter import find_interpreter
from apex_build.toolchain.python.torch_release import (
    TorchRelease,
    platform_tag,
    predict_target,
    python_version,
)

_NEEDED_BYTES = 7 * 10**9


@dataclass(frozen=True)
class Environment:
    """A virtual environment with one torch, under apex-build's home. It may not exist yet."""

    torch: TorchRelease
    python_version: str
    base: Path | None = None  # the interpreter that the user named

    @classmethod
    def of(cls, torch: TorchRelease, python: str | None) -> "Environment":
        """`python` is --python: a version, or an interpreter, which is asked for its version."""
        if version := python_version(python):
            return cls(torch, version)
        named = base_python.named(python or "")
        return cls(torch, named.version, named.executable)

    @property
    def is_ready(self) -> bool:
        """It is not after the Python that it was made from has gone, as in an upgrade."""
        return home.is_filled(self.folder) and self.python.exists()

    @property
    def predicted_target(self) -> Target | None:
        return predict_target(self.torch, self.python_version)

    @property
    def is_target_known(self) -> bool:
        return self.is_ready or bool(self.predicted_target)

    @property
    def download(self) -> str:
        return f"{self.purpose}, about 3 GB"

    def require_released(self) -> None:
        """Refuse a Python that, by our table, PyPI has no such torch for."""
        series, python = ".".join(map(str, self.torch.version.release[:2])), self.python_version
        span = not self.torch.index and table("torch")["series"].get(series, {}).get("pythons")
        if span and not Version(span[0]) <= Version(python.removesuffix("t")) <= Version(span[1]):
            cause = f"torch {series} was released for Python {span[0]} to {span[1]}, not {python}."
            raise InputError("torch-unavailable", cause, "Choose another Python or torch.")

    def provide(self, *, offline: bool, notify: Notify) -> Interpreter:
        """Create the environment unless it exists, and probe it."""
        if home.is_filled(self.folder) and not self.python.exists():
            home.remove(home.Item("environments", self.folder, 0, 0))
        if offline and not self.is_ready:
            raise offline_error(self.purpose)
        home.fill_once(self.folder, lambda _: _Installer(self, notify, home.new_log()).run())
        return find_interpreter(str(self.python))

    @property
    def folder(self) -> Path:
        name = f"torch-{self.torch}-{abi_tag(self.python_version)}-{platform_tag()}"
        if self.torch.index or self.base:
            origin = f"{redact(self.torch.index or '').rstrip('/')} {self.base}"
            name += "-" + hashlib.sha256(origin.encode(errors="replace")).hexdigest()[:8]
        return home.area("environments") / name

    @property
    def python(self) -> Path:
        return base_python.executable_in(self.folder / "venv")

    @property
    def purpose(self) -> str:
        return f"torch {self.torch} for Python {self.python_version}"


@dataclass(frozen=True)
class _Installer:
    environment: Environment
    notify: Notify
    log: Path

    def run(self) -> None:
        folder, version = self.environment.folder, self.environment.python_version
        home.require_space(folder, _NEEDED_BYTES, self.environment.purpose, MAKE_ROOM)
        base = self.environment.base or base_python.obtain(
            version, folder / "python", self.notify, self.log
        )
        licences = "under BSD-3-Clause, and NVIDIA's licences for its CUDA libraries"
        self.notify(Note(f"Downloading {self.environment.download}, {licences}."))
        with scratch_in(folder) as scratch:
            self.uv(scratch, Indexes(), "venv", "--no-project", f"--python={base}", folder / "venv")
            self.install_torch(scratch, indexes.configured())

    def install_torch(self, scratch: Path, settings: Indexes) -> None:
        torch = self.environment.torch
        # torch does not declare numpy, and before 2.3 it cannot use numpy 2.
        numpy = "numpy<2" if torch.version < Version("2.3") else "numpy"
        if index := torch.index:
            # torch itself may come from nowhere else; what it needs may.
            only = replace(settings, index=index, extra=(), find_links=(), no_index=False)
            self.install(scratch, only, "--no-deps", torch.requirement)
            settings = replace(settings, extra=(index, *settings.extra))
        self.install(scratch, settings, torch.requirement, numpy)

    def install(self, scratch: Path, settings: Indexes, *arguments: str) -> None:
        # Like pip, look in every index: one may have the version, but only for another Python.
        flags = ["--only-binary=:all:", "--index-strategy=unsafe-best-match"]
        flags += ["--no-index"] if settings.no_index else []
        self.uv(
            scratch,
            settings,
            "pip",
            "install",
            f"--python={self.environment.python}",
            *flags,
            *arguments,
        )

    def uv(self, scratch: Path, settings: Indexes, *arguments: str | Path) -> None:
        """Unless the user has placed uv's cache, it goes: pruning must free all that was taken."""
        env = {"UV_CACHE_DIR": str(scratch / "cache")} | settings.uv_environment()
        result = process.run(
            [find_uv_bin(), "--no-python-downloads", "--color=never", *arguments],
            cwd=scratch,
            env=env | {"TMPDIR": str(scratch)},
            log=self.log,
            on_line=_progress(self.notify),
        )
        if not result.ok:
            raise self.failure(result)

    def failure(self, result: process.Completed) -> ApexBuildError:
        error = download_error(result, self.environment.purpose, self.log)
        if error.finding.id != "package-missing":
            return error
        where = redact(self.environment.torch.index or "your package index")
        return InputError(
            "torch-unavailable",
            f"There is no {self.environment.purpose} in {where}, or none for this machine.",
            "Check the version, or choose a Python that it was released for with --python.",
            tuple(line.strip() for line in result.tail(8)),
        )


def _progress(notify: Notify) -> Callable[[str], None]:
    """uv names each large download as it starts and as it ends."""
    running: dict[str, None] = {}
    done: list[str] = []

    def on_line(line: str) -> None:
        if started := re.match(r"Downloading (\S+) \(", line):
            running[started[1]] = None
        elif ended := re.fullmatch(r" Download(?:ed|ing) (\S+)", line):
            running.pop(ended[1], None)
            done.append(ended[1])
        else:
            return
        notify(Progress(len(done), len(done) + len(running), "packages", tuple(running)))

    return on_line
