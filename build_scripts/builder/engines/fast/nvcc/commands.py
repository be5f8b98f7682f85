"""The compilers of a build: how to call them, and what identifies them in a key."""

import hashlib
import os
import re
import shutil
from functools import cache

from apex_build.builder.engines.fast.nvcc import phases as nvcc
from apex_build.builder.engines.fast.nvcc.phases import Command, Phases, UnknownNvccStepsError
from apex_build.builder.engines.fast.units import Unit
from apex_build.builder.workspace import FIXED_TIME, HERE, Workspace
from apex_build.core import process
from apex_build.core.events import Detail, notify
from apex_build.core.files import file_sha256
from apex_build.toolchain.compilers.host import fingerprint

_KNOWN_RELEASES = ("11.", "12.", "13.")
_MOST_PTXAS_THREADS = 4


class Compilers:
    def __init__(self, workspace: Workspace, width: int) -> None:
        cxx = workspace.toolchain.cxx
        assert cxx
        self._workspace = workspace
        self.cxx = workspace.relative(str(cxx.path))
        self.is_gcc = cxx.family == "gcc"
        self._cxx_identity = self.ask(self.cxx, "--version"), fingerprint(cxx)
        search = self.ask(self.cxx, "-E", "-v", "-x", "c++", os.devnull, "-o", os.devnull)
        folders = re.findall(r'(?m)^ (\S+)$|^ignoring nonexistent directory "(.*)"', search)
        self.system_dirs = [workspace.portable(found or absent) for found, absent in folders]
        self._nvcc: Command = ()
        self._nvcc_identity = self._nvcc_help = ""
        self._runs_phases = False
        # The steps that nvcc would run with these flags, for a file that they name as SOURCE.
        self.dry_run = cache(lambda *flags: self.ask(*self._nvcc, *flags, *nvcc.DRY_RUN))
        self._phases = cache(lambda text: nvcc.read_phases(text, self._through_links))
        self.ptxas_threads: Command = ()
        if cuda := workspace.toolchain.cuda:
            self._nvcc = (workspace.relative(str(cuda.home / "bin/nvcc")), "-ccbin", self.cxx)
            self._runs_phases = cuda.version.startswith(_KNOWN_RELEASES)
            self._nvcc_help = self.ask(self._nvcc[0], "--help")
            programs = self._programs_of_nvcc()
            digests = (file_sha256(workspace.root / p) for p in (self._nvcc[0], *programs.values()))
            self._nvcc_identity = self.ask(self._nvcc[0], "--version") + "".join(digests)
            # Give ptxas threads, or the last one would run while the other cores are idle.
            if width > 1 and "--split-compile" in self.ask(programs.get("ptxas", "ptxas"), "-h"):
                self.ptxas_threads = (f"--split-compile={min(width, _MOST_PTXAS_THREADS)}",)

    def _programs_of_nvcc(self) -> dict[str, str]:
        phases = self.phases(())
        folders = phases.env.get("PATH", "").split(os.pathsep) if phases else []
        path = os.pathsep.join(str(self._workspace.root / folder) for folder in folders)
        found = {name: shutil.which(name, path=path) for name in ("cicc", "cudafe++", "ptxas")}
        return {name: program for name, program in found.items() if program}

    def ask(self, *command: str) -> str:
        return process.run(command, cwd=self._workspace.root, env=self._workspace.env).output

    def nvcc_has(self, option: str) -> bool:
        return option in self._nvcc_help

    def phases(self, flags: Command) -> Phases | None:
        """Return nvcc's phases for these flags, or None if it has to be called whole."""
        if not self._runs_phases:
            return None
        try:
            return self._phases(self.dry_run(*flags))
        except UnknownNvccStepsError as error:
            notify(Detail(f"nvcc is called whole: {error}"))
            return None

    def call_nvcc_whole(self) -> None:
        self._runs_phases = False

    def _through_links(self, word: str) -> str:
        """Spell nvcc's own include folders as on every other machine."""
        folder = re.fullmatch(r"(-I)?((?:/|deps/)\S*/bin/\.\./\S*)", word)
        return f"{folder[1] or ''}{self._workspace.portable(folder[2])}" if folder else word

    def whole_nvcc(self, flags: Command, unit: Unit) -> Command:
        """Return a reproducible call of nvcc: no time, process id or real path gets in."""
        root = self._workspace.root
        own = (root / name for file in unit.files for name in file.includes.own)
        for path in (*own, *(root / unit.folder).rglob("*")):
            if path.resolve().is_relative_to(root.resolve()):  # no file of the user's
                os.utime(path, (FIXED_TIME, FIXED_TIME))  # -lineinfo puts it into the device code
        if self.nvcc_has("--objdir-as-tempdir"):
            flags += ("--objdir-as-tempdir",)
        if self.nvcc_has("--frandom-seed"):
            flags += (f"-Xcudafe=--orig_src_path_name={HERE}/{unit.folder}/unit.cu",)
        return (*self._nvcc, *flags)

    def key(self, is_cuda: bool, *parts: object) -> str:
        compilers = self._cxx_identity, self._nvcc_identity if is_cuda else ""
        return hashlib.sha256(
            ascii((compilers, self._workspace.variables, parts)).encode()
        ).hexdigest()
