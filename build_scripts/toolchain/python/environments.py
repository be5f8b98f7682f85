"""Creates the virtual environment for `--torch` with uv, once."""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from apex_build.core import home, process
from apex_build.core.errors import InputError
from apex_build.core.events import Note, Progress, notify
from apex_build.core.scratch import scratch
from apex_build.core.tables import table
from apex_build.core.target import Interpreter, Target, abi_tag
from apex_build.core.text import redact
from apex_build.toolchain.download import indexes
from apex_build.toolchain.download.ask_pip import Settings
from apex_build.toolchain.download.download_errors import MAKE_ROOM, download_error, offline_error
from apex_build.toolchain.download.wheels import scratch_in
from apex_build.toolchain.python import base_python
from apex_build.toolchain.python.build_requires import limits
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
        """Describe the environment for --torch and --python, a version or an interpreter."""
        if version := python_version(python):
            return cls(torch, version)
        named = base_python.named(python or "")
        return cls(torch, named.version, named.executable)

    @property
    def is_ready(self) -> bool:
        """Whether it exists and the Python that it was made from still does."""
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
        """Refuse a Python for which, by torch.toml, PyPI has no wheel of this torch."""
        series, python = ".".join(map(str, self.torch.version.release[:2])), self.python_version
        span = not self.torch.index and table("torch")["series"].get(series, {}).get("pythons")
        if span and not Version(span[0]) <= Version(python.removesuffix("t")) <= Version(span[1]):
            cause = f"torch {series} was released for Python {span[0]} to {span[1]}, not {python}."
            raise InputError("torch-unavailable", cause, "Choose another Python or torch.")

    def provide(self, *, offline: bool) -> Interpreter:
        """Create the environment unless it exists, and probe it."""
        if home.is_filled(self.folder) and not self.python.exists():
            home.remove(home.Item("environments", self.folder, 0, 0))
        if offline and not self.is_ready:
            raise offline_error(self.purpose)
        home.fill_once(self.folder, lambda _: _create(self, home.new_log()))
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


def _create(environment: Environment, log: Path) -> None:
    """Make the virtual environment and install torch and numpy into it."""
    folder, torch = environment.folder, environment.torch
    home.require_space(folder, _NEEDED_BYTES, environment.purpose, MAKE_ROOM)
    base = environment.base or base_python.obtain(
        environment.python_version, folder / "python", log
    )
    licences = "under BSD-3-Clause, and NVIDIA's licences for its CUDA libraries"
    notify(Note(f"Downloading {environment.download}, {licences}."))

    def uv(settings: Settings, *arguments: str | Path) -> None:
        command = [find_uv_bin(), "--no-python-downloads", "--color=never", *arguments]
        # uv's cache is temporary unless the user has placed it: pruning must free all we took.
        env = {"UV_CACHE_DIR": str(room / "cache")} | indexes.uv_environment(settings)
        env["TMPDIR"] = str(room)
        result = process.run(command, cwd=room, env=env, log=log, on_line=_progress())
        if not result.ok:
            raise _install_error(environment, result, log)

    def install(settings: Settings, *arguments: str) -> None:
        # Like pip, look in every index: one may have the version, but only for another Python.
        flags = ["--only-binary=:all:", "--index-strategy=unsafe-best-match"]
        flags += ["--no-index"] if settings["no_index"] else []
        uv(settings, "pip", "install", f"--python={environment.python}", *flags, *arguments)

    settings = indexes.read_settings()
    with _room_for_uv(folder) as room:
        uv(dict.fromkeys(settings, ""), "venv", "--no-project", f"--python={base}", folder / "venv")
        if torch.index:
            # torch must come from this index alone; its dependencies may come from any.
            no_others = dict.fromkeys(("extra_index_url", "find_links", "no_index"), "")
            only = settings | no_others | {"index_url": torch.index}
            install(only, "--no-deps", torch.requirement)
            settings["extra_index_url"] = f"{torch.index} {settings['extra_index_url']}".strip()
        numpy = f"numpy{limits(torch.version).get('numpy', '')}"  # torch does not declare it
        install(settings, torch.requirement, numpy)
    # uv writes no bytecode, nor does a build. Without it, each import of torch takes seconds more.
    process.run([environment.python, "-I", "-c", "import torch.utils.cpp_extension"], log=log)


@contextmanager
def _room_for_uv(folder: Path) -> Iterator[Path]:
    """Make a folder for uv's cache: near `folder`, for hard links, unless flock fails there."""
    with ExitStack() as stack:
        place = stack.enter_context(scratch_in(folder))
        if sys.platform != "win32":
            import fcntl

            try:
                with (place / "probe").open("w") as probe:
                    fcntl.flock(probe, fcntl.LOCK_EX)
            except OSError:
                place = stack.enter_context(scratch(_NEEDED_BYTES))
        yield place


def _install_error(environment: Environment, result: process.Completed, log: Path) -> Exception:
    error = download_error(result, environment.purpose, log)
    if error.finding.id != "package-missing":
        return error
    where = redact(environment.torch.index or "your package index")
    return InputError(
        "torch-unavailable",
        f"There is no {environment.purpose} in {where}, or none for this machine.",
        "Check the version, or choose a Python that it was released for with --python.",
        tuple(line.strip() for line in result.tail(8)),
    )


def _progress() -> Callable[[str], None]:
    """Return a line handler that reports uv's downloads as they start and end."""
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
