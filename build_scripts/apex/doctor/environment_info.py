"""Gathers all that `doctor` goes by. What cannot be found out is kept as a finding."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.apex import fixes
from apex_build.apex.doctor.apex_files import Layout, find_layout
from apex_build.apex.doctor.import_attempts import Attempt, try_imports
from apex_build.builder.verification.fatbin import DeviceCode, device_code
from apex_build.core.errors import ApexBuildError, Finding, UnsupportedError
from apex_build.core.events import Notify, Step
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import CompilerOptions, HostCompiler
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.choice import CompilerChoice
from apex_build.toolchain.compilers.discovery import Unusable
from apex_build.toolchain.compilers.host import find_compilers
from apex_build.toolchain.compilers.selection import choose
from apex_build.toolchain.compilers.toolkits import Toolkit, find_toolkits
from apex_build.toolchain.python.interpreter import find_interpreter, pythons_to_try


@dataclass(frozen=True)
class Survey:
    python: Path
    interpreter: Interpreter | None
    no_torch: Finding | None  # why there is no `interpreter`
    layout: Layout
    attempts: dict[str, Attempt]
    device_code: dict[str, tuple[DeviceCode, ...]]  # by extension
    driver: str | None
    gpus: tuple[gpus.Gpu, ...]
    toolkits: tuple[Toolkit | Unusable, ...]
    compilers: tuple[HostCompiler | Unusable, ...]
    build: CompilerChoice | Finding | None  # what a build would use, or why there can be none

    @property
    def quoted_python(self) -> str:
        return quoted(self.python)

    def rebuild(self, *needed: str) -> str:
        """The command for an apex with the `needed` parts, and all that the present one has."""
        present = [name for name in ("apex.amp", "apex.transformer") if self.layout.has(name)]
        versions = self.interpreter.target if self.interpreter else None
        ref = fixes.ref_with(
            [*needed, *present, *self.layout.modules],
            ".".join(self.layout.python_version.split(".")[:2]),
            versions.torch_series if versions else None,
        )
        extensions = fixes.extensions_with(*needed, *self.layout.modules)
        options = f"--ref {ref} --ext {extensions}" if ref else f"--ext {extensions}"
        return f"apex-build --python {self.quoted_python} {options} --install"


def quoted(path: Path) -> str:
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))


def take_survey(python: str | None, seconds: float, notify: Notify) -> Survey:
    notify(Step("inspect", "Looking at Python, torch and the installed apex"))
    interpreter, no_torch = _interpreter(python)
    executable = interpreter.executable if interpreter else pythons_to_try(python)[0]
    layout = find_layout(executable, seconds)
    notify(Step("import", "Importing torch, apex and its extensions"))
    names = ["apex", *layout.modules] if layout.has_apex else []
    attempts = try_imports(executable, names, seconds) if interpreter else {}
    notify(Step("toolchain", "Looking for GPUs and compilers"))
    return Survey(
        python=executable,
        interpreter=interpreter,
        no_torch=no_torch,
        layout=layout,
        attempts=attempts,
        device_code=_device_code(layout),
        driver=gpus.driver_version(),
        gpus=gpus.visible_gpus(),
        toolkits=tuple(find_toolkits(interpreter)),
        compilers=tuple(find_compilers(interpreter)),
        build=_build(interpreter),
    )


def _interpreter(python: str | None) -> tuple[Interpreter | None, Finding | None]:
    try:
        return find_interpreter(python), None
    except UnsupportedError as error:
        return None, error.finding


def _device_code(layout: Layout) -> dict[str, tuple[DeviceCode, ...]]:
    found = {}
    for name, path in layout.modules.items():
        with suppress(OSError):  # inside a zipped egg, or unreadable: its import tells
            found[name] = device_code(path)
    return found


def _build(interpreter: Interpreter | None) -> CompilerChoice | Finding | None:
    if not interpreter or not interpreter.target.cuda:
        return None
    try:
        return choose(CompilerOptions(), interpreter, cuda=True)
    except ApexBuildError as error:
        return error.finding
