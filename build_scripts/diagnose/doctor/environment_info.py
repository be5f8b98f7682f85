"""Collect the facts that the checks use. What cannot be found out is kept as a finding."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from apex_build.builder.verification.fatbin import DeviceCode, device_code
from apex_build.core.arch import Arch, normalise
from apex_build.core.errors import ApexBuildError, Finding, UnsupportedError
from apex_build.core.events import Step, notify
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import CompilerOptions
from apex_build.diagnose.doctor.apex_files import ApexFiles
from apex_build.diagnose.doctor.extensions import Extension, find_extensions, rebuild_of
from apex_build.diagnose.doctor.import_attempts import try_imports
from apex_build.packages.apex import fixes
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.choice import CompilerChoice
from apex_build.toolchain.compilers.host import find_compilers
from apex_build.toolchain.compilers.selection import choose
from apex_build.toolchain.compilers.toolkits import find_toolkits
from apex_build.toolchain.python.interpreter import find_interpreter, pythons_to_try

_NO_SOURCE = "Install a wheel of {} for this torch and GPU, or build it in its source folder"


class EnvironmentInfo:
    def __init__(self, python: str | None, seconds: float) -> None:
        notify(Step("inspect", "Looking at Python, torch and the installed extensions"))
        found, self.no_torch = None, None
        try:
            found = find_interpreter(python)
        except UnsupportedError as error:
            self.no_torch = error.finding
        self.interpreter = found
        self.python = found.executable if found else pythons_to_try(python)[0]
        self.files = ApexFiles(self.python, seconds)
        self.others = [*find_extensions(self.files.search_path, found.target.abi)] if found else []

        notify(Step("import", "Importing torch and the extensions"))
        # A module of apex's goes by its name, and another package's file by its path.
        paths = {str(file): file for other in self.others for file in other.files}
        names = ["apex", *self.files.modules] if self.files.has_apex else []
        self.attempts = try_imports(self.python, [*paths, *names], seconds) if found else {}
        self.device_code = _device_code(self.files.modules | paths)

        notify(Step("toolchain", "Looking for GPUs and compilers"))
        self.driver, self.gpus = gpus.driver_version(), gpus.visible_gpus()
        self.toolkits = tuple(find_toolkits(found))
        self.compilers = tuple(find_compilers(found))
        self.build = _build(found)

    def rebuild(self, *needed: str, for_gpus: bool = False) -> str:
        """Return the command that builds the `needed` parts and all that the present apex has.

        `for_gpus` adds the architectures of this machine.
        """
        files, options = self.files, self.files.origin
        if not files.record:
            extensions = tuple(fixes.extensions_with(*needed, *files.modules).split(","))
            # apex's setup.py fixes no architectures for amp_C.
            options = replace(options, archs=self.built_archs(["amp_C"]), extensions=extensions)
        if not options.source:
            target = self.interpreter.target if self.interpreter else None
            ref = fixes.ref_with(
                needed,
                ".".join(files.python_version.split(".")[:2]),
                target.torch_series if target else None,
                target.cuda if target else None,
                [*filter(files.has, ("apex.amp", "apex.transformer")), *files.modules],
            )
            options = replace(options, ref=ref)
        return replace(options, archs=self._archs(options.archs, for_gpus)).command(self.python)

    def repair(self, other: Extension, *, for_gpus: bool = False) -> str:
        """Return the advice to build another extension again, from where it came from."""
        if options := rebuild_of(other.install):
            options = replace(options, archs=self._archs(options.archs, for_gpus))
            return f"Build it again:\n  {options.command(self.python)}"
        archs = ",".join(self._archs(self.built_archs(map(str, other.files)), for_gpus))
        command = f"apex-build install {quoted(other.source or '.')} --python {quoted(self.python)}"
        how = "Build it again" if other.source else _NO_SOURCE.format(other.install.name)
        return f"{how}:\n  {command}{archs and f' --arch {archs}'}"

    def _archs(self, present: tuple[str, ...], for_gpus: bool) -> tuple[str, ...]:
        if not for_gpus or present == ("all",):
            return present
        archs = [*map(Arch.parse, present), *(gpu.arch for gpu in self.gpus)]
        return tuple(map(str, normalise(archs)))

    def built_archs(self, names: Iterable[str]) -> tuple[str, ...]:
        """Read them from the files, so that other nodes keep theirs, if torch still has them."""
        containers = [code for name in names for code in self.device_code.get(name, ())]
        machine = (arch for code in containers for arch in code.machine)
        ptx = (replace(arch, ptx=True) for code in containers for arch in code.ptx)
        of_torch = gpus.torch_archs(self.interpreter.torch_dir) if self.interpreter else ()
        kept = (arch for arch in (*machine, *ptx) if not of_torch or arch >= min(of_torch))
        return tuple(map(str, normalise(kept)))


def quoted(path: Path | str) -> str:
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))


def _device_code(files: dict[str, Path]) -> dict[str, tuple[DeviceCode, ...]]:
    found = {}
    for name, path in files.items():
        with suppress(OSError):  # inside a zipped egg, or unreadable: its import tells
            found[name] = device_code(path)
    return found


def _build(interpreter: Interpreter | None) -> CompilerChoice | Finding | None:
    """Return what a build would use, or why there can be none."""
    if not interpreter or not interpreter.target.cuda:
        return None
    try:
        return choose(CompilerOptions(), interpreter, cuda=True)
    except ApexBuildError as error:
        return error.finding
