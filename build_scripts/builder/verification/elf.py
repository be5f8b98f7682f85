"""What a compiled module needs from the machine that loads it."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection, DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from packaging.version import Version

from apex_build.core.target import Runtime

__all__ = ["ELFError", "library_paths", "needed_libraries", "relative_rpath", "runtime_needs"]


def runtime_needs(modules: Iterable[bytes]) -> Runtime:
    needed = [name.partition("_") for data in modules for name in _symbol_versions(data)]

    def newest(library: str) -> str | None:
        versions = (v for name, _, v in needed if name == library and v[:1].isdigit())
        return max(versions, key=Version, default=None)

    return Runtime(newest("GLIBC"), newest("GLIBCXX"), newest("CXXABI"))


def library_paths(module: bytes) -> Iterator[str]:
    """Yield the folders in a module's RPATH or RUNPATH."""
    for section in _sections(module):
        for tag in section.iter_tags() if isinstance(section, DynamicSection) else ():
            yield from filter(None, getattr(tag, "rpath", getattr(tag, "runpath", "")).split(":"))


def relative_rpath(module: bytes) -> bytes:
    """Keep only the folders of its RPATH that start at $ORIGIN. The text is cut short in place."""
    for section in (each for each in _sections(module) if isinstance(each, DynamicSection)):
        strings = section.elffile.get_section(section["sh_link"])["sh_offset"]
        for tag in (t for t in section.iter_tags() if t["d_tag"] in ("DT_RPATH", "DT_RUNPATH")):
            start = strings + tag["d_val"]
            folders = module[start : module.index(b"\0", start)].split(b":")
            kept = b":".join(folder for folder in folders if b"ORIGIN" in folder) + b"\0"
            module = module[:start] + kept + module[start + len(kept) :]
    return module


def needed_libraries(path: Path) -> list[str]:
    """List the libraries that a file is linked to, without reading all of it."""
    with path.open("rb") as file:
        segments = ELFFile(file).iter_segments()
        dynamic = [segment for segment in segments if isinstance(segment, DynamicSegment)]
        tags = (tag for segment in dynamic for tag in segment.iter_tags("DT_NEEDED"))
        return [getattr(tag, "needed", "") for tag in tags]


def _symbol_versions(module: bytes) -> Iterator[str]:
    for section in _sections(module):
        if isinstance(section, GNUVerNeedSection):
            for _, versions in section.iter_versions():
                yield from (version.name for version in versions)


def _sections(module: bytes) -> Iterator[object]:
    if module and not module.startswith(b"MZ"):  # a Windows module tells none of this
        yield from ELFFile(io.BytesIO(module)).iter_sections()
