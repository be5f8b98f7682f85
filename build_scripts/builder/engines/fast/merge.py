"""Writes the source of a unit: its libraries' includes, then each file's expanded code.

Files reuse names for enums, functors and kernels, so each joined file gets a namespace of its own.
link.py later reconnects the functions that the files declare to each other.
"""

from collections.abc import Iterable, Mapping, Sequence

from apex_build.builder.engines.fast import slim
from apex_build.builder.engines.fast.analysis.preprocess import Expansion
from apex_build.builder.engines.fast.units import CompileMode, File, Unit, is_torch
from apex_build.builder.workspace import Workspace

Expanded = Mapping[File, Sequence[Expansion]]


def slim_headers(unit: Unit, expanded: Expanded, workspace: Workspace) -> dict[str, str]:
    files = unit.peers or unit.files
    code = "".join(dict.fromkeys(each.code for file in files for each in expanded[file]))
    return slim.slim_headers(workspace.interpreter.torch_dir / "include", code)


def whole_source(unit: Unit, expanded: Expanded) -> str:
    """Return one source for the host and every architecture."""
    archs = [each.arch for each in expanded[unit.files[0]]]
    sources = {arch: source_for(unit, unit.files, arch, expanded) for arch in archs}
    if len(set(sources.values())) == 1:
        return sources[0]
    # On the host, __CUDA_ARCH__ is undefined, and so counts as 0.
    return "".join(f"#if __CUDA_ARCH__ == {n}\n{text}#endif\n" for n, text in sources.items())


def source_for(unit: Unit, files: Sequence[File], arch: int, expanded: Expanded) -> str:
    """Return the source of these files for one pass."""
    passes = {f: next(each for each in expanded[f] if each.arch == arch) for f in files}
    # The code is expanded already, and must not be expanded again.
    words = {word for file in files for word in passes[file].words}
    libraries = {id(each.library): each.library for each in passes.values()}.values()
    macros = {slim.MACRO}.union(*([*lib.definitions, *lib.predefined] for lib in libraries))
    bodies = [passes[file].text for file in files]
    if unit.mode is CompileMode.MERGED:
        bodies = [f"namespace {file.namespace} {{\n{passes[file].text}}}\n" for file in files]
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
        if each.library.paths.get(slim.LOGGING) in each.headers:
            names.append(slim.LOGGING)
    return {name: f"#include <{name}>\n" for name in names}
