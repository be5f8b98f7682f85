"""The compilers that a build will use, some of which may still have to be fetched."""

from dataclasses import dataclass

from apex_build.core.arch import Arch
from apex_build.core.toolchain import HostCompiler, Toolkit
from apex_build.toolchain.compilers.bounds import is_tabled, tabled_archs
from apex_build.toolchain.compilers.host import label
from apex_build.toolchain.compilers.managed import Download

MANAGED = "fetched by apex-build"


@dataclass(frozen=True)
class CompilerChoice:
    cxx: HostCompiler | Download
    toolkit: Toolkit | Download | None = None
    gap_filler: Download | None = None
    minor_mismatch: bool = False
    passed_over: tuple[str, ...] = ()
    # The downloads behind the fields above, including finished ones, which get marked as used.
    managed: tuple[Download, ...] = ()

    @property
    def cuda_version(self) -> str | None:
        return self.toolkit.version if self.toolkit else None

    @property
    def archs(self) -> tuple[Arch, ...]:
        return archs_of(self.toolkit) if self.toolkit else ()

    @property
    def unknown_nvcc(self) -> Download | None:
        """An nvcc that is neither here nor in our table, so its architectures are not known."""
        nvcc = self.toolkit
        return nvcc if isinstance(nvcc, Download) and not is_tabled(nvcc.version) else None

    @property
    def needed_to_plan(self) -> Download | None:
        """That nvcc, or else the host compiler without which a toolkit here cannot be tried."""
        is_waiting = isinstance(self.toolkit, Toolkit)
        return self.cxx if is_waiting and isinstance(self.cxx, Download) else self.unknown_nvcc

    @property
    def downloads(self) -> tuple[str, ...]:
        return tuple(str(download) for download in self.managed if not download.is_fetched)

    @property
    def summary(self) -> tuple[str, ...]:
        lines = [describe(self.toolkit)] if self.toolkit else []
        if self.gap_filler:
            lines.append(f"{self.gap_filler.what} from {self.gap_filler.source}, which it lacks")
        return (*lines, describe(self.cxx))


def archs_of(toolkit: Toolkit | Download) -> tuple[Arch, ...]:
    return toolkit.archs if isinstance(toolkit, Toolkit) else tabled_archs(toolkit.version)


def describe(part: Toolkit | HostCompiler | Download) -> str:
    if isinstance(part, Download):
        return f"{part.what}, to be fetched from {part.source}"
    if isinstance(part, HostCompiler):
        return f"{label(part)} at {part.path}" + (f" ({MANAGED})" if part.managed else "")
    return str(part)
