"""Writes a unit's files, and makes the command that compiles it."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.engines.fast import slim
from apex_build.builder.engines.fast.merge import global_functions, merged_source
from apex_build.builder.engines.fast.units import CompileMode, File, Unit
from apex_build.builder.workspace import Workspace
from apex_build.core import process

# Compilers write their working folder into line tables, and take its name from $PWD. This spelling
# of the workspace is the same for every build.
HERE = "/proc/self/cwd"
_FIXED_TIME = 315_532_800


@dataclass(frozen=True)
class Job:
    unit: Unit
    command: tuple[str, ...]
    key: str  # all that decides the object, but for the headers that the compiler turns out to read


class Compilers:
    def __init__(self, workspace: Workspace) -> None:
        assert workspace.toolchain.cxx
        self._workspace = workspace
        self._torch_include = workspace.interpreter.torch_dir / "include"
        self.cxx = workspace.relative(str(workspace.toolchain.cxx.path))
        self._cxx_identity = self.ask(self.cxx, "--version") + self.ask(self.cxx, "-dumpmachine")
        self._nvcc = self._nvcc_identity = self._nvcc_help = ""
        if cuda := workspace.toolchain.cuda:
            self._nvcc = workspace.relative(str(cuda.home / "bin/nvcc"))
            self._nvcc_identity = self.ask(self._nvcc, "--version")
            self._nvcc_help = self.ask(self._nvcc, "--help")

    def ask(self, *command: str) -> str:
        return process.run(command, cwd=self._workspace.root, env=self._workspace.env).output

    def nvcc_has(self, option: str) -> bool:
        return option in self._nvcc_help

    def file_key(self, file: File) -> str:
        """Under this, the store remembers which mode a file needed."""
        torch = self._workspace.interpreter.target.torch
        return self._key(file.is_cuda, torch, file.flags, file.content.digest)

    def prepare(self, unit: Unit) -> Job:
        written = self._unit_files(unit)
        for name, text in written.items():
            path = self._workspace.root / unit.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="latin-1")
        (self._workspace.root / unit.folder).mkdir(parents=True, exist_ok=True)
        self._backdate(unit, written)
        arguments = self._arguments(unit, has_stand_ins="include/ATen/ATen.h" in written)
        contents = [file.content.digest for file in unit.files]
        program = [self._nvcc, "-ccbin", self.cxx] if unit.is_cuda else [self.cxx]
        key = self._key(unit.is_cuda, arguments, contents, written)
        profile = (
            ["--time", "-"] if unit.is_cuda and self.nvcc_has("--time ") else []
        )  # for the log
        return Job(unit, (*program, *arguments, *profile), key)

    def _backdate(self, unit: Unit, written: Iterable[str]) -> None:
        """With -lineinfo, each source's modification time goes into the device code."""
        sources = {name for file in unit.files for name in file.content.files}
        for name in (*sources, *(f"{unit.folder}/{name}" for name in written)):
            if name.startswith(("src/", "units/")):  # our copies, never the user's own files
                os.utime(self._workspace.root / name, (_FIXED_TIME, _FIXED_TIME))

    def _key(self, is_cuda: bool, *parts: object) -> str:
        compilers = self._cxx_identity, self._nvcc_identity if is_cuda else ""
        return hashlib.sha256(ascii((compilers, parts)).encode()).hexdigest()

    def _unit_files(self, unit: Unit) -> dict[str, str]:
        written = {}
        if unit.mode is not CompileMode.PLAIN and slim.is_possible(self._torch_include):
            code = "".join(file.content.text for file in unit.files)
            headers = slim.slim_headers(self._torch_include, code)
            written = {f"include/{name}": text for name, text in headers.items()}
        if unit.mode is CompileMode.MERGED:
            cuda = self._workspace.toolchain.cuda
            builtins = global_functions(cuda.include_dirs if cuda else ())
            members = [(file.namespace, file.module.name, file.content) for file in unit.files]
            # First, so that a file's `#ifndef TORCH_CHECK` sees torch's as it would alone.
            prelude = "#include <ATen/ATen.h>\n"
            written[Path(_input(unit)).name] = merged_source(members, prelude, builtins)
        return written

    def _arguments(self, unit: Unit, *, has_stand_ins: bool) -> tuple[str, ...]:
        stand_ins = [f"-I{unit.folder}/include", "-DAT_PER_OPERATOR_HEADERS"] * has_stand_ins
        flags = _without_ccbin(unit.flags)
        if unit.mode is CompileMode.MERGED:
            # So that the linker can drop what belongs to the unit's other modules.
            flags += ["-Xcompiler=-ffunction-sections" if unit.is_cuda else "-ffunction-sections"]
            flags += ["-Xcompiler=-fdata-sections" if unit.is_cuda else "-fdata-sections"]
        else:
            flags += [f"-DTORCH_EXTENSION_NAME={unit.files[0].module.name.rpartition('.')[2]}"]
        source = _input(unit)
        if unit.is_cuda:
            flags += self._reproducible_nvcc(unit)
        outputs = ["-MD", "-MF", f"{unit.object}.d", "-c", source, "-o", unit.object]
        return (*stand_ins, *flags, *outputs)

    def _reproducible_nvcc(self, unit: Unit) -> list[str]:
        """nvcc makes symbol names from process ids, random numbers and its input's real path."""
        flags = ["--objdir-as-tempdir"] if self.nvcc_has("--objdir-as-tempdir") else []
        if self.nvcc_has("--frandom-seed"):
            flags.append(f"--frandom-seed={int(unit.folder[-8:], 16)}")
            flags.append(f"-Xcudafe=--orig_src_path_name={HERE}/{unit.folder}/unit.cu")
        return flags


def _input(unit: Unit) -> str:
    if unit.mode is CompileMode.MERGED:
        return f"{unit.folder}/unit.{'cu' if unit.is_cuda else 'cpp'}"
    return unit.files[0].path


def _without_ccbin(flags: tuple[str, ...]) -> list[str]:
    """The host compiler counts by its version, not by its path."""
    at = flags.index("-ccbin") if "-ccbin" in flags else len(flags)
    return [*flags[:at], *flags[at + 2 :]]
