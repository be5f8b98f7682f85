"""The compilers that can be fetched: what each download is, and how it is made."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import Version

from apex_build.core import home
from apex_build.core.events import Note, Notify
from apex_build.core.tables import table
from apex_build.core.target import Runtime
from apex_build.toolchain.compilers import cuda_paths
from apex_build.toolchain.compilers.cuda_paths import Component
from apex_build.toolchain.download import conda, install_into
from apex_build.toolchain.download.download_errors import MAKE_ROOM, offline_error

_NVIDIA_LICENCE = "NVIDIA's CUDA Toolkit EULA"
_GCC_LICENCE = "GPL-3.0 with the GCC Runtime Library Exception"
_UNPACKED_RATIO = 8  # of the room needed while unpacking to the size of the download
# Older than the glibc of any machine that runs a torch for which compilers are fetched.
_SYSROOT = "2.17"

Kind = Literal["nvcc", "gcc", "parts"]


@dataclass(frozen=True)
class Download:
    kind: Kind
    name: str
    what: str
    version: str  # as much as is known beforehand: CUDA's "12.4", gcc's "12"
    source: Literal["PyPI", "conda-forge"]
    packages: tuple[str, ...]
    megabytes: int
    licence: str

    @property
    def folder(self) -> Path:
        """Machines of both kinds may share one home folder."""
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

    def install(self, *, offline: bool, notify: Notify, log: Path) -> None:
        """To be called inside `home.fill_once`."""
        if offline:
            raise offline_error(self.what)
        needed = self.megabytes * 10**6 * _UNPACKED_RATIO
        home.require_space(self.folder, needed, self.what, MAKE_ROOM)
        notify(Note(f"Downloading {self}."))
        if self.source == "PyPI":
            install_into(
                self.folder,
                self.packages,
                deps=True,
                offline=False,
                notify=notify,
                log=log,
                purpose=self.what,
            )
        else:
            conda.create_prefix(
                self.folder, self.packages, offline=False, notify=notify, log=log, purpose=self.what
            )


def can_fetch() -> bool:
    return conda.subdir() is not None


def can_fetch_cuda(release: str) -> bool:
    """Neither NVIDIA's wheels nor conda-forge have an nvcc before CUDA 12."""
    return can_fetch() and Version(release).major >= 12


def nvcc(release: str) -> Download:
    compiler = Component("nvcc", "cuda-nvcc-impl", [], megabytes=80)
    parts = [compiler, *(part for part in cuda_paths.components() if part.with_nvcc)]
    return _cuda("nvcc", f"cuda-{release}", f"nvcc {release}", release, parts)


def gap_filler(release: str, parts: Sequence[Component]) -> Download:
    names = [part.name for part in parts]
    what = f"CUDA {release}'s {', '.join(names)}"
    return _cuda("parts", "-".join(["cuda", release, *names]), what, release, parts)


def _cuda(kind: Kind, name: str, what: str, release: str, parts: Sequence[Component]) -> Download:
    """Both metapackages pin every part to one release. CUDA 12's wheel of nvcc holds only ptxas."""
    megabytes = sum(part.megabytes for part in parts)
    if Version(release).major >= 13:
        wheels = (f"cuda-toolkit[{','.join(part.name for part in parts)}]=={release}.*",)
        return Download(kind, name, what, release, "PyPI", wheels, megabytes, _NVIDIA_LICENCE)
    packages = (f"cuda-version={release}", *(part.conda for part in parts))
    return Download(kind, name, what, release, "conda-forge", packages, megabytes, _NVIDIA_LICENCE)


def gcc_releases(runtime: Runtime) -> list[Download]:
    """Best first: the newest that the target's libstdc++ is new enough for, then the closest."""
    rows = table("compilers")["managed_gcc"]

    def rank(major: str) -> tuple[bool, int]:
        too_new = bool(runtime.shortfalls(Runtime(glibcxx=rows[major]["glibcxx"])))
        return too_new, int(major) if too_new else -int(major)

    return [_gcc(major, rows[major]["megabytes"]) for major in sorted(rows, key=rank)]


def _gcc(major: str, megabytes: int) -> Download:
    packages: tuple[str, ...] = (
        f"gxx_impl_{conda.subdir()}={major}",
        f"sysroot_{conda.subdir()}={_SYSROOT}",
    )
    packages += ("libxcrypt",)
    name, what = f"gcc-{major}", f"g++ {major}"
    return Download("gcc", name, what, major, "conda-forge", packages, megabytes, _GCC_LICENCE)


def gcc_path(download: Download) -> Path:
    return download.folder / "bin" / f"{platform.machine()}-conda-linux-gnu-g++"
