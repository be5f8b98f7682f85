"""Collect the facts that the checks use. What cannot be found out is kept as a finding."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from apex_build.builder.verification.fatbin import DeviceCode, device_code
from apex_build.core.arch import Arch, normalise
from apex_build.core.errors import ApexBuildError, Finding, UnsupportedError
from apex_build.core.events import Step, notify
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import CompilerOptions, HostCompiler, Toolkit
from apex_build.diagnose.doctor.apex_files import ApexFiles, find_apex_files
from apex_build.diagnose.doctor.import_attempts import ImportAttempt, try_imports
from apex_build.packages.apex import fixes
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.choice import CompilerChoice
from apex_build.toolchain.compilers.discovery import Unusable
from apex_build.toolchain.compilers.host import find_compilers
from apex_build.toolchain.compilers.selection import choose
from apex_build.toolchain.compilers.toolkits import find_toolkits
from apex_build.toolchain.python.interpreter import find_interpreter, pythons_to_try


@dataclass(frozen=True)
class EnvironmentInfo:
    python: Path
    interpreter: Interpreter | None
    no_torch: Finding | None  # why there is no `interpreter`
    files: ApexFiles
    attempts: dict[str, ImportAttempt]
    device_code: dict[str, tuple[DeviceCode, ...]]  # by extension
    driver: str | None
    driver_cuda: str | None  # the newest CUDA that it supports
    gpus: tuple[gpus.Gpu, ...]
    toolkits: tuple[Toolkit | Unusable, ...]
    compilers: tuple[HostCompiler | Unusable, ...]
    build: CompilerChoice | Finding | None  # what a build would use, or why there can be none

    def rebuild(self, *needed: str, for_gpus: bool = False) -> str:
        """Return the command that builds the `needed` parts and all that the present apex has.

        `for_gpus` adds the architectures of this machine.
        """
        options = self.files.origin
        if not self.files.record:
            extensions = fixes.extensions_with(*needed, *self.files.modules).split(",")
            options = replace(options, archs=self._built_archs(), extensions=tuple(extensions))
        if not options.source:
            options = replace(options, ref=self._upstream_ref(needed))
        if for_gpus and options.archs != ("all",):
            archs = normalise([*map(Arch.parse, options.archs), *(gpu.arch for gpu in self.gpus)])
            options = replace(options, archs=tuple(map(str, archs)))
        return options.command(self.python)

    def _built_archs(self) -> tuple[str, ...]:
        """Read them from amp_C, for which apex's setup.py fixes none."""
        containers = self.device_code.get("amp_C", ())
        machine = (arch for code in containers for arch in code.machine)
        ptx = (replace(arch, ptx=True) for code in containers for arch in code.ptx)
        return tuple(map(str, normalise([*machine, *ptx])))

    def _upstream_ref(self, needed: Sequence[str]) -> str | None:
        present = [name for name in ("apex.amp", "apex.transformer") if self.files.has(name)]
        return fixes.ref_with(
            [*needed, *present, *self.files.modules],
            ".".join(self.files.python_version.split(".")[:2]),
            self.interpreter.target.torch_series if self.interpreter else None,
        )


def quoted(path: Path) -> str:
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))


def inspect_environment(python: str | None, seconds: float) -> EnvironmentInfo:
    notify(Step("inspect", "Looking at Python, torch and the installed apex"))
    try:
        interpreter, no_torch = find_interpreter(python), None
    except UnsupportedError as error:
        interpreter, no_torch = None, error.finding
    executable = interpreter.executable if interpreter else pythons_to_try(python)[0]
    files = find_apex_files(executable, seconds)
    notify(Step("import", "Importing torch, apex and its extensions"))
    names = ["apex", *files.modules] if files.has_apex else []
    attempts = try_imports(executable, names, seconds) if interpreter else {}
    notify(Step("toolchain", "Looking for GPUs and compilers"))
    return EnvironmentInfo(
        python=executable,
        interpreter=interpreter,
        no_torch=no_torch,
        files=files,
        attempts=attempts,
        device_code=_device_code(files),
        driver=gpus.driver_version(),
        driver_cuda=gpus.driver_cuda(),
        gpus=gpus.visible_gpus(),
        toolkits=tuple(find_toolkits(interpreter)),
        compilers=tuple(find_compilers(interpreter)),
        build=_build(interpreter),
    )


def _device_code(files: ApexFiles) -> dict[str, tuple[DeviceCode, ...]]:
    found = {}
    for name, path in files.modules.items():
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
