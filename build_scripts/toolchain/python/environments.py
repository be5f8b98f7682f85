"""Makes the environment for a `--torch`, once, with uv."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from apex_build.core import home, process
from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.events import Note, Notify, Progress, ignore
from apex_build.core.request import Request
from apex_build.core.target import Target
from apex_build.core.text import redact
from apex_build.toolchain.download import indexes
from apex_build.toolchain.download.download_errors import MAKE_ROOM, download_error, offline_error
from apex_build.toolchain.download.indexes import Indexes
from apex_build.toolchain.download.wheels import abi_tag, scratch_in
from apex_build.toolchain.python import base_python
from apex_build.toolchain.python.torch_release import (
    TorchRelease,
    expected_target,
    platform_tag,
    wanted_python,
    wanted_torch,
)

_NEEDED_BYTES = 7 * 10**9


def provide(request: Request, *, notify: Notify, log: Path) -> Path:
    """The interpreter of an environment that has the requested torch."""
    environment = _environment(request, notify, log)
    if home.is_filled(environment.folder) and not environment.python.exists():
        # The Python that it was made from has gone, as after an upgrade.
        home.remove(home.Item("environments", environment.folder, 0, 0))
    if request.offline and not home.is_filled(environment.folder):
        raise offline_error(environment.purpose)
    home.fill_once(environment.folder, environment.fill)
    return environment.python


def predicted_target(request: Request) -> Target | None:
    """`expected_target`, also where --python names an interpreter, which is asked its version."""
    version = wanted_python(request) or base_python.named(request.python or "").version
    return expected_target(replace(request, python=version))


def still_to_download(request: Request) -> str | None:
    environment = _environment(request, ignore, Path(os.devnull))
    return None if home.is_filled(environment.folder) else f"{environment.purpose}, about 3 GB"


def _environment(request: Request, notify: Notify, log: Path) -> "_Environment":
    if version := wanted_python(request):
        return _Environment(wanted_torch(request), version, None, notify, log)
    named = base_python.named(request.python or "")
    return _Environment(wanted_torch(request), named.version, named.executable, notify, log)


@dataclass(frozen=True)
class _Environment:
    torch: TorchRelease
    python_version: str
    base: Path | None  # the interpreter that the user named
    notify: Notify
    log: Path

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

    def fill(self, folder: Path) -> None:
        home.require_space(folder, _NEEDED_BYTES, self.purpose, MAKE_ROOM)
        version = self.python_version
        base = self.base or base_python.obtain(version, folder / "python", self.notify, self.log)
        licences = "under BSD-3-Clause, and NVIDIA's licences for its CUDA libraries"
        self.notify(Note(f"Downloading {self.purpose}: about 3 GB, {licences}."))
        with scratch_in(folder) as scratch:
            self.uv(scratch, Indexes(), "venv", "--no-project", f"--python={base}", folder / "venv")
            self.install_torch(scratch, indexes.configured())

    def install_torch(self, scratch: Path, settings: Indexes) -> None:
        # apex imports numpy without declaring it, and torch before 2.3 cannot use numpy 2.
        numpy = "numpy<2" if self.torch.version < Version("2.3") else "numpy"
        if index := self.torch.index:
            # torch itself may come from nowhere else; what it needs may.
            only = replace(settings, index=index, extra=(), find_links=(), no_index=False)
            self.install(scratch, only, "--no-deps", self.torch.requirement)
            settings = replace(settings, extra=(index, *settings.extra))
        self.install(scratch, settings, self.torch.requirement, numpy)

    def install(self, scratch: Path, settings: Indexes, *arguments: str) -> None:
        # Like pip, look in every index: one may have the version, but only for another Python.
        flags = ["--only-binary=:all:", "--index-strategy=unsafe-best-match"]
        flags += ["--no-index"] if settings.no_index else []
        self.uv(scratch, settings, "pip", "install", f"--python={self.python}", *flags, *arguments)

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
        error = download_error(result, self.purpose, self.log)
        if error.finding.id != "package-missing":
            return error
        where = redact(self.torch.index or "your package index")
        return InputError(
            "torch-unavailable",
            f"There is no {self.purpose} in {where}, or none for this machine.",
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
