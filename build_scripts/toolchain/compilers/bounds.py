"""Checks a host compiler against the limits of torch and nvcc: their files, else our table."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from apex_build.core.arch import Arch
from apex_build.core.errors import UnsupportedError
from apex_build.core.tables import table
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import HostCompiler
from apex_build.toolchain.compilers.discovery import read


@dataclass(frozen=True)
class Objection:
    """Why a host compiler cannot be used, with the error id for it."""

    id: str
    reason: str


@dataclass(frozen=True)
class Bounds:
    interpreter: Interpreter
    nvcc: str | None = None  # its version, if there is CUDA code to compile
    host_config: Path | None = None  # its crt/host_config.h, if it is on this machine

    def objection_to(self, compiler: HostCompiler) -> Objection | None:
        # conda's compilers bring the headers of an old glibc.
        clashes = () if "-conda" in compiler.path.resolve().name else self._glibc_clashes()
        return self.objection(compiler.family, compiler.version) or next(iter(clashes), None)

    def objection(self, family: str, version: str) -> Objection | None:
        if family == "msvc":
            return self._msvc_objection(Version(version))
        return next(self._objections(family, Version(version)), None)

    def _objections(self, family: str, version: Version) -> Iterator[Objection]:
        target = self.interpreter.target
        oldest = _row(table("compilers")["torch"], str(target.torch_release))[family]
        if version < Version(oldest):
            yield Objection("gcc-too-old", f"torch {target.torch} needs {family} {oldest} or newer")
        if not self.nvcc:
            return
        release = ".".join(self.nvcc.split(".")[:2])
        if (newest := self._newest_for_nvcc(family, release)) and version.major > newest:
            yield Objection("gcc-too-new", f"nvcc {release} takes {family} {newest} at most")
        if (limit := self._torch_limit(family, release)) and version >= limit:
            reason = f"with CUDA {release}, torch {target.torch} takes {family} below {limit} only"
            yield Objection("gcc-too-new", reason)
        for bug in table("compilers")["bug"]:
            if family == "gcc" and self._has_bug(bug, version):
                yield Objection("nvcc-gcc-bug", f"nvcc {self.nvcc} fails with it: {bug['symptom']}")

    def _newest_for_nvcc(self, family: str, release: str) -> int | None:
        text = read(self.host_config)
        if family == "clang":
            refused = re.search(r"#if \(__clang_major__ >= (\d+)\)", text)
            return int(refused[1]) - 1 if refused else None
        newest = re.search(r"#if __GNUC__ > (\d+)\s*\n\s*#error", text)
        if newest or not is_tabled(release):
            return int(newest[1]) if newest else None
        return int(_row(table("compilers")["cuda"], release)["gcc"])

    def _torch_limit(self, family: str, release: str) -> Version | None:
        """Return the first version that torch's cpp_extension.py refuses with this CUDA."""
        source = read(self.interpreter.torch_dir / "utils" / "cpp_extension.py")
        rows = re.search(rf"^CUDA_{family.upper()}_VERSIONS\b[^{{]*{{([^}}]*)}}", source, re.M)
        pattern = rf"""['"]{re.escape(release)}['"]:.*\((\d[\d, ]*)\)\),?$"""
        row = rows and re.search(pattern, rows[1], re.M)
        return Version(".".join(re.findall(r"\d+", row[1]))) if row else None

    def _has_bug(self, bug: Mapping[str, str], gcc: Version) -> bool:
        header = self.interpreter.torch_dir / "include" / bug.get("torch_header", "")
        listed = (self.nvcc or "0") in SpecifierSet(bug["nvcc"]) and gcc in SpecifierSet(bug["gcc"])
        return listed and bug.get("text", "") in read(header)

    def _glibc_clashes(self) -> Iterator[Objection]:
        glibc = self.interpreter.runtime.glibc
        if not (self.nvcc and glibc):
            return
        header = read(self.host_config.with_name("math_functions.h")) if self.host_config else ""
        for clash in table("compilers")["glibc_clash"]:
            name = clash["function"]
            listed = Version(self.nvcc) in SpecifierSet(clash["nvcc"])
            declared = f" {name}(double x);" in header if header else listed
            if declared and Version(glibc) >= Version(clash["glibc"]):
                reason = f"it uses glibc {glibc}, whose {name} clashes with CUDA {self.nvcc}'s"
                yield Objection("nvcc-gcc-bug", reason)

    def _msvc_objection(self, version: Version) -> Objection | None:
        limits = re.search(r"#if _MSC_VER < (\d+) \|\| _MSC_VER >= (\d+)", read(self.host_config))
        if limits and not int(limits[1]) <= version.major * 100 + version.minor < int(limits[2]):
            wanted = f"_MSC_VER from {limits[1]} to below {limits[2]}"
            return Objection("msvc", f"nvcc {self.nvcc} takes a Visual Studio with {wanted}")
        return None


def is_tabled(cuda: str) -> bool:
    """Tell whether compilers.toml reaches this CUDA release. Beyond it, only nvcc itself knows."""
    return Version(cuda) <= max(map(Version, table("compilers")["cuda"]))


def tabled_archs(cuda: str) -> tuple[Arch, ...]:
    """Return the architectures that, by compilers.toml, this CUDA release compiles for."""
    return tuple(map(Arch.parse, _row(table("compilers")["cuda"], cuda)["archs"].split()))


def require_tabled(named: HostCompiler | None, cuda: str) -> None:
    """Refuse a --cxx that, by compilers.toml, is too new for this CUDA release."""
    newest = int(_row(table("compilers")["cuda"], cuda)["gcc"])
    if (
        named
        and named.family == "gcc"
        and is_tabled(cuda)
        and Version(named.version).major > newest
    ):
        raise UnsupportedError(
            "gcc-too-new",
            f"--cxx is gcc {named.version}, and nvcc {cuda} takes gcc {newest} at most.",
            "Name an older g++, or leave out --cxx to have one fetched.",
        )


def _row(rows: Mapping[str, Mapping[str, Any]], version: str) -> Mapping[str, Any]:
    """Return the last row at or before `version`, else the first."""
    reached = [key for key in rows if Version(key) <= Version(version)]
    return rows[max(reached, key=Version) if reached else next(iter(rows))]
