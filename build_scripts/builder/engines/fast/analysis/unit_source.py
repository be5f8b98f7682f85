"""Writes the source of a unit: its libraries' includes, then each file's expanded code.

Files reuse names for enums, functors and kernels, so each joined file gets a namespace of its own.
link.py later reconnects the functions that the files declare to each other.
"""

from collections.abc import Iterable, Sequence

from apex_build.builder.engines.fast.analysis.expansion import Expanded, Expansion
from apex_build.builder.engines.fast.analysis.registrations import deferred
from apex_build.builder.engines.fast.analysis.slim_headers import LOGGING, MACRO
from apex_build.builder.engines.fast.units import CompileMode, SourceFile, Unit
from apex_build.builder.includes import is_torch


def whole_source(unit: Unit, expanded: Expanded) -> str:
    """Return one source for the host and every architecture."""
    archs = [each.arch for each in expanded[unit.files[0]]]
    sources = {arch: source_for(unit, unit.files, arch, expanded) for arch in archs}
    if len(set(sources.values())) == 1:
        return sources[0]
    # On the host, __CUDA_ARCH__ is undefined, and so counts as 0.
    return "".join(f"#if __CUDA_ARCH__ == {n}\n{text}#endif\n" for n, text in sources.items())


def source_for(unit: Unit, files: Sequence[SourceFile], arch: int, expanded: Expanded) -> str:
    """Return the source of these files for one pass."""
    passes = {f: next(each for each in expanded[f] if each.arch == arch) for f in files}
    # Undefine the macros that the code names: it is expanded already, and must not be again.
    words = {word for file in files for word in passes[file].words}
    indexes = {id(each.index): each.index for each in passes.values()}.values()
    macros = {MACRO}.union(*([*index.definitions, *index.predefined] for index in indexes))
    bodies = [passes[file].text for file in files]
    if unit.mode is CompileMode.JOINED:
        bodies = [f"namespace {f.namespace} {{\n{deferred(f, passes[f])}}}\n" for f in files]
    includes = _includes(passes.values()).values()
    return "".join([*includes, *(f"#undef {m}\n" for m in sorted(words & macros)), *bodies])


def torch_includes(each: Expansion) -> str:
    """Return the lines with which a file's source includes torch."""
    return "".join(line for name, line in _includes([each]).items() if is_torch(name))


def _includes(passes: Iterable[Expansion]) -> dict[str, str]:
    """Return the #include line of each library header that these passes need, by its name."""
    names: list[str] = []
    for each in passes:
        names += (name for name, _ in each.includes)
        if each.index.paths.get(LOGGING) in each.headers:
            names.append(LOGGING)
    return {name: f"#include <{name}>\n" for name in names}
