"""Describes and installs the compilers and CUDA components that can be downloaded."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, Literal

from packaging.version import Version

from apex_build.core import home
from apex_build.core.events import Note, notify
from apex_build.core.tables import table
from apex_build.core.target import Runtime
from apex_build.toolchain.compilers import cuda_paths
from apex_build.toolchain.compilers.cuda_paths import Component, SearchPath
from apex_build.toolchain.download import conda, install_into, redistributables
from apex_build.toolchain.download.download_errors import MAKE_ROOM, offline_error

_NVIDIA_LICENCE = "NVIDIA's CUDA Toolkit EULA"
_ARCHIVES: Final = "NVIDIA's archives"
_GCC_LICENCE = "GPL-3.0 with the GCC Runtime Library Exception"
_UNPACKED_RATIO = 8  # disk space needed while unpacking, per byte downloaded
# Older than the glibc of any machine that runs a torch for which compilers are fetched.
_SYSROOT = "2.17"

Kind = Literal["nvcc", "gcc", "parts"]


@dataclass(frozen=True)
class Download:
    kind: Kind
    name: str
    what: str
    version: str  # as much as is known beforehand: CUDA's "12.4", gcc's "12"
    source: Literal["PyPI", "conda-forge", "NVIDIA's archives"]
    packages: tuple[str, ...]
    megabytes: int
    licence: str
    deps: bool = True  # False for a library's headers, where torch has brought the library

    @property
    def folder(self) -> Path:
        """Where it is installed. x86_64 and aarch64 machines may share one home folder."""
        return home.area("toolchains") / f"{self.name}-{platform.machine()}"

    @property
    def is_fetched(self) -> bool:
        return home.is_filled(self.folder)

    @property
    def cuda_home(self) -> Path:
        wheels = self.folder / "nvidia" / f"cu{Version(self.version).major}"
        return wheels if self.source == "PyPI" else self.folder

    def __str__(self) -> str:
        return f"{self.what} from {self.source}: about {self.megabytes} MB, under {self.licence}"

    def require_available(self) -> None:
        """Raise if NVIDIA's host or its mirror, which few sites have opened, does not offer it."""
        if self.source == _ARCHIVES and not self.is_fetched:
            redistributables.require_offered(self.version, self.packages, self.what)

    def install(self, *, offline: bool, log: Path) -> None:
        """Download it into `folder`. Call this inside `home.fill_once`."""
        if offline:
            raise offline_error(self.what)
        needed = self.megabytes * 10**6 * _UNPACKED_RATIO
        home.require_space(self.folder, needed, self.what, MAKE_ROOM)
        notify(Note(f"Downloading {self}."))
        if self.source == _ARCHIVES:
            redistributables.install(self.folder, self.version, self.packages, purpose=self.what)
            return
        install = install_into if self.source == "PyPI" else conda.create_prefix
        install(
            self.folder, self.packages, deps=self.deps, offline=False, log=log, purpose=self.what
        )


def can_fetch() -> bool:
    return conda.subdir() is not None


def can_fetch_cuda(release: str) -> bool:
    return can_fetch() and (Version(release).major >= 12 or release in redistributables.releases())


def nvccs(release: str, *, other_minors: bool) -> list[Download]:
    """List the nvcc downloads for a CUDA release: its own, then others of its major version."""
    known = {*table("compilers")["cuda"], *redistributables.releases()} - {release}
    others = [r for r in known if other_minors and Version(r).major == Version(release).major]
    return [
        nvcc(r) for r in (release, *sorted(others, key=Version, reverse=True)) if can_fetch_cuda(r)
    ]


def nvcc(release: str) -> Download:
    megabytes = 35 if release in redistributables.releases() else 80
    compiler = Component("nvcc", "cuda-nvcc-impl", "cuda_nvcc", [], megabytes)
    parts = [compiler, *(part for part in cuda_paths.components() if part.with_nvcc)]
    return _cuda("nvcc", f"cuda-{release}", f"nvcc {release}", release, parts)


def gap_filler(release: str, parts: Sequence[Component], present: SearchPath) -> Download:
    """Describe the missing parts. Only conda-forge has their headers apart from their libraries."""
    names = [part.name for part in parts]
    what = f"CUDA {release}'s {', '.join(names)}"
    whole = _cuda("parts", "-".join(["cuda", release, *names]), what, release, parts)
    has_libraries = all(present.has(f"lib{name}.so") for name in names)
    if whole.source == "conda-forge" and has_libraries and not whole.is_fetched:
        return replace(
            whole,
            name=f"{whole.name}-headers",
            what=f"the headers of {what}",
            megabytes=1,
            deps=False,
        )
    return whole


def _cuda(kind: Kind, name: str, what: str, release: str, parts: Sequence[Component]) -> Download:
    """Describe a download of CUDA parts. nvcc is on PyPI from 13, and on conda-forge from 12."""
    megabytes = sum(part.megabytes for part in parts)
    if release in redistributables.releases():
        archives = tuple(part.archive for part in parts)
        return Download(kind, name, what, release, _ARCHIVES, archives, megabytes, _NVIDIA_LICENCE)
    if Version(release).major >= 13:
        wheels = (f"cuda-toolkit[{','.join(part.name for part in parts)}]=={release}.*",)
        return Download(kind, name, what, release, "PyPI", wheels, megabytes, _NVIDIA_LICENCE)
    packages = (f"cuda-version={release}", *(part.conda for part in parts))
    return Download(kind, name, what, release, "conda-forge", packages, megabytes, _NVIDIA_LICENCE)


def gcc_releases(runtime: Runtime) -> list[Download]:
    """List g++ downloads, best first: the newest that the target's libstdc++ supports."""
    rows = table("compilers")["managed_gcc"]

    def rank(major: str) -> tuple[bool, int]:
        too_new = bool(runtime.shortfalls(Runtime(glibcxx=rows[major]["glibcxx"])))
        return too_new, int(major) if too_new else -int(major)

    return [_gcc(major, rows[major]["megabytes"]) for major in sorted(rows, key=rank)]


def _gcc(major: str, megabytes: int) -> Download:
    subdir = conda.subdir()
    packages = (f"gxx_impl_{subdir}={major}", f"sysroot_{subdir}={_SYSROOT}", "libxcrypt")
    name, what = f"gcc-{major}", f"g++ {major}"
    return Download("gcc", name, what, major, "conda-forge", packages, megabytes, _GCC_LICENCE)


def gcc_path(download: Download) -> Path:
    return download.folder / "bin" / f"{platform.machine()}-conda-linux-gnu-g++"
