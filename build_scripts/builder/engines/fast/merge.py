"""Writes the source of a unit: its libraries' includes, then each file's expanded code.

Files reuse names for enums, functors and kernels, so each joined file gets a namespace of its own.
link.py later reconnects the functions that the files declare to each other.
"""

from collections.abc import Mapping, Sequence

from apex_build.builder.engines.fast import slim
from apex_build.builder.engines.fast.preprocess import Expansion
from apex_build.builder.engines.fast.units import CompileMode, File, Unit
from apex_build.builder.workspace import Workspace


def unit_files(
    unit: Unit, expanded: Mapping[File, Sequence[Expansion]], workspace: Workspace
) -> dict[str, str]:
    """Return the files to write into the unit's folder: its source, and the slim headers."""
    if unit.mode is CompileMode.PLAIN:
        return {}
    passes = list(zip(*(expanded[file] for file in unit.files), strict=True))
    sources = {expansions[0].arch: _source(unit, expansions) for expansions in passes}
    source = sources[0]
    if len(set(sources.values())) > 1:
        # On the host, __CUDA_ARCH__ is undefined, and so counts as 0.
        source = "".join(f"#if __CUDA_ARCH__ == {n}\n{text}#endif\n" for n, text in sources.items())
    code = "".join(dict.fromkeys(each.code for expansions in passes for each in expansions))
    headers = slim.slim_headers(workspace.interpreter.torch_dir / "include", code)
    written = {f"include/{name}": text for name, text in headers.items()}
    return {f"unit.{'cu' if unit.is_cuda else 'cpp'}": source, **written}


def _source(unit: Unit, expansions: Sequence[Expansion]) -> str:
    names = dict.fromkeys(name for each in expansions for name, _ in each.includes)
    # The code is expanded already, and must not be expanded again.
    library = expansions[0].library
    words = {word for each in expansions for word in each.words}
    macros = sorted(words & {*library.definitions, *library.predefined, slim.MACRO})
    bodies = [each.text for each in expansions]
    if unit.mode is CompileMode.MERGED:
        pairs = zip(unit.files, bodies, strict=True)
        bodies = [f"namespace {file.namespace} {{\n{body}}}\n" for file, body in pairs]
    return "".join(
        [*(f"#include <{name}>\n" for name in names), *(f"#undef {m}\n" for m in macros), *bodies]
    )
