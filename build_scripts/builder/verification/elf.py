"""What a compiled module needs from the machine that loads it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from packaging.version import Version

from apex_build.core.target import Runtime

__all__ = ["ELFError", "library_paths", "runtime_needs"]


def runtime_needs(modules: Iterable[Path]) -> Runtime:
    needed = [name.partition("_") for path in modules for name in _symbol_versions(path)]

    def newest(library: str) -> str | None:
        versions = (v for name, _, v in needed if name == library and v[:1].isdigit())
        return max(versions, key=Version, default=None)

    return Runtime(newest("GLIBC"), newest("GLIBCXX"), newest("CXXABI"))


def library_paths(module: Path) -> Iterator[str]:
    """Yield the folders in a module's RPATH or RUNPATH."""
    for section in _sections(module):
        for tag in section.iter_tags() if isinstance(section, DynamicSection) else ():
            yield from filter(None, getattr(tag, "rpath", getattr(tag, "runpath", "")).split(":"))


def _symbol_versions(module: Path) -> Iterator[str]:
    for section in _sections(module):
        if isinstance(section, GNUVerNeedSection):
            for _, versions in section.iter_versions():
                yield from (version.name for version in versions)


def _sections(module: Path) -> Iterator[object]:
    if module.suffix == ".so":
        with module.open("rb") as file:
            yield from ELFFile(file).iter_sections()
