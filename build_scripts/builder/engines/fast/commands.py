"""Makes the command that compiles a unit, and the key that its object is stored under."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from apex_build.builder.engines.fast import slim
from apex_build.builder.engines.fast.units import CompileMode, File, Unit
from apex_build.builder.workspace import HERE, Workspace
from apex_build.core import process
from apex_build.core.files import file_sha256
from apex_build.toolchain.compilers.host import fingerprint

_FIXED_TIME = 315_532_800


@dataclass(frozen=True)
class Job:
    unit: Unit
    command: tuple[str, ...]
    key: str  # all that decides the object, but for the headers that the compiler turns out to read


class Compilers:
    def __init__(self, workspace: Workspace) -> None:
        cxx = workspace.toolchain.cxx
        assert cxx
        self._workspace = workspace
        self.cxx = workspace.relative(str(cxx.path))
        self.is_gcc = cxx.family == "gcc"
        self._cxx_identity = self.ask(self.cxx, "--version"), fingerprint(cxx)
        search = self.ask(self.cxx, "-E", "-v", "-x", "c++", os.devnull, "-o", os.devnull)
        folders = re.findall(r'(?m)^ (\S+)$|^ignoring nonexistent directory "(.*)"', search)
        self.system_dirs = [workspace.portable(found or absent) for found, absent in folders]
        self._nvcc = self._nvcc_identity = self._nvcc_help = ""
        if cuda := workspace.toolchain.cuda:
            self._nvcc = workspace.relative(str(cuda.home / "bin/nvcc"))
            digest = file_sha256(cuda.home / "bin/nvcc")  # it may be a wrapper
            self._nvcc_identity = self.ask(self._nvcc, "--version") + digest
            self._nvcc_help = self.ask(self._nvcc, "--help")

    def ask(self, *command: str) -> str:
        return process.run(command, cwd=self._workspace.root, env=self._workspace.env).output

    def nvcc_has(self, option: str) -> bool:
        return option in self._nvcc_help

    def dry_run(self, file: File) -> str:
        """Return the steps that nvcc would run for a file."""
        return self.ask(self._nvcc, "-ccbin", self.cxx, *file.flags, "--dryrun", "-c", file.path)

    def key(self, is_cuda: bool, *parts: object) -> str:
        compilers = self._cxx_identity, self._nvcc_identity if is_cuda else ""
        return hashlib.sha256(ascii((compilers, parts)).encode()).hexdigest()

    def prepare(self, unit: Unit, written: Mapping[str, str]) -> Job:
        """Write the unit's files, and return its job."""
        root = self._workspace.root
        (root / unit.folder).mkdir(parents=True, exist_ok=True)
        for name, text in written.items():
            (root / unit.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (root / unit.folder / name).write_bytes(text.encode("latin-1"))
        # With -lineinfo, each source's modification time goes into the device code.
        copies = [name for f in unit.files for name in f.includes.own if name.startswith("src/")]
        for name in (*copies, *(f"{unit.folder}/{name}" for name in written)):
            os.utime(root / name, (_FIXED_TIME, _FIXED_TIME))
        arguments = self._arguments(unit, has_slim_headers=len(written) > 1)
        program = [self._nvcc, "-ccbin", self.cxx] if unit.is_cuda else [self.cxx]
        timings = ["--time", "-"] if unit.is_cuda and self.nvcc_has("--time ") else []
        return Job(
            unit, (*program, *arguments, *timings), self.key(unit.is_cuda, arguments, written)
        )

    def _arguments(self, unit: Unit, *, has_slim_headers: bool) -> tuple[str, ...]:
        first = unit.files[0]
        flags, source = [*first.flags, first.name_flag], first.path
        if unit.mode is not CompileMode.PLAIN:
            slim_flags = [f"-I{unit.folder}/include", f"-D{slim.MACRO}"] * has_slim_headers
            flags = [*slim_flags, *first.shortcut_flags]
            source = f"{unit.folder}/unit.{'cu' if unit.is_cuda else 'cpp'}"
        if unit.mode is CompileMode.MERGED:
            # So that the linker can drop what belongs to the unit's other modules.
            prefix = "-Xcompiler=" if unit.is_cuda else ""
            flags += [f"{prefix}-ffunction-sections", f"{prefix}-fdata-sections"]
        if unit.is_cuda:
            flags += self._reproducible_nvcc(unit)
        return (*flags, "-MD", "-MF", f"{unit.object}.d", "-c", source, "-o", unit.object)

    def _reproducible_nvcc(self, unit: Unit) -> list[str]:
        """Keep process ids, random numbers and the input's real path out of nvcc's symbols."""
        flags = ["--objdir-as-tempdir"] if self.nvcc_has("--objdir-as-tempdir") else []
        if self.nvcc_has("--frandom-seed"):
            flags.append(f"--frandom-seed={int(unit.folder[-8:], 16)}")
            flags.append(f"-Xcudafe=--orig_src_path_name={HERE}/{unit.folder}/unit.cu")
        return flags
