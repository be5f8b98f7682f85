"""Joins source files into one unit, so that torch's headers are parsed once for all of them.

The files reuse names for macros, enums and kernels. So each gets a namespace of its own, and its
macros end with it. link.py later reconnects the functions that the files declare to each other.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from apex_build.builder.engines.fast.flatten import Flattened, without_literals

NAMESPACE_PREFIX = "apex_build_file_"

# A file cannot add to a library's namespace from within ours. And its own `max` would hide
# std's, whereas torch's functions are found by their arguments all the same.
_NEEDS_GLOBAL_SCOPE = re.compile(
    r"\bnamespace\s+(?:std|at|c10|torch|pybind11|cub|thrust|cutlass)\b[\w:\s]*\{"
    r"|\busing\s+namespace\s+std\s*;"
)
# Such a macro may configure a library's header, which a merged unit reads only once.
_CONFIGURES_A_LIBRARY = re.compile(r"NDEBUG|_GLIBCXX_.*|_+CUDA_NO_.*|(CUB|THRUST|PYBIND11)_.*")
# These would get another answer in a unit: from its folder, or after a library's macro was undone.
# torch's own macros are safe, since they are defined before any file's.
_ASKS_THE_PREPROCESSOR = re.compile(
    r'__has_include\s*\(\s*"'
    r"|#\s*if(?:ndef|\s*!\s*defined)[\s(]+(?!TORCH_|AT_|C10_)(\w+)[)\s]*#\s*define\s+\1[ \t(]+\S"
)
_SCOPE_TOKEN = re.compile(r'(?:namespace\b[\w:\s]*|extern\s*""\s*)\{|[{}()]|\w+(?=\s*\()|\w+')
_BUILTIN_HEADERS = (
    "crt/*_functions.h",
    "*_functions.h",
    "*_intrinsics.h",
    "cuda_fp16.h",
    "cuda_bf16.h",
)
_BUILTIN = re.compile(r"^[^#/*\n(]*?\b(\w+)\s*\(", re.MULTILINE)
_NOT_FUNCTIONS = re.compile(
    r"__\w+__|__declspec|operator|if|for|while|return|sizeof|decltype|static_assert|alignas|defined"
    r"|asm|volatile|void|int|float|double|[A-Z_\d]+"
)


def can_merge(file: Flattened) -> bool:
    return not (
        _NEEDS_GLOBAL_SCOPE.search(without_literals(file.text))
        or _ASKS_THE_PREPROCESSOR.search(file.text)
        or any(map(_CONFIGURES_A_LIBRARY.fullmatch, file.macros))
    )


def merged_source(
    members: Sequence[tuple[str, str, Flattened]], prelude: str, builtins: frozenset[str]
) -> str:
    """The unit's text. A member is its namespace, its module's name and its content."""
    # Libraries must be included at global scope: run every file's directives first.
    includes = [_scoped(file, name, "".join(file.directives)) for _, name, file in members]
    bodies = [
        _scoped(file, name, f"namespace {space} {{\n{_overloads(file, builtins)}{file.text}}}\n")
        for space, name, file in members
    ]
    return "".join([prelude, *includes, *bodies])


def _scoped(file: Flattened, module: str, text: str) -> str:
    """`text`, after which every macro that it touches is as it was before."""
    macros = sorted({*file.macros, "TORCH_EXTENSION_NAME"})
    return "".join(
        [
            *(f'#pragma push_macro("{macro}")\n' for macro in macros),
            f"#define TORCH_EXTENSION_NAME {module.rpartition('.')[2]}\n",
            text,
            *(f'#undef {macro}\n#pragma pop_macro("{macro}")\n' for macro in macros),
        ]
    )


def _overloads(file: Flattened, builtins: frozenset[str]) -> str:
    """A file's own `rsqrt` joins CUDA's at global scope. In a namespace it would hide them."""
    shared = builtins.intersection(_outermost_functions("".join(file.code)))
    return "".join(f"using ::{name};\n" for name in sorted(shared))


def _outermost_functions(code: str) -> Iterator[str]:
    """The names before a `(` that stand outside of all functions, classes and parentheses."""
    code = without_literals(code)
    opaque: list[bool] = []
    for match in _SCOPE_TOKEN.finditer(code):
        token = match[0]
        if token[-1] in "{(":
            opaque.append(len(token) == 1)
        elif token in "})":
            del opaque[-1:]
        elif not any(opaque) and code[match.end() : match.end() + 80].lstrip().startswith("("):
            yield token


@cache
def global_functions(cuda_include_dirs: tuple[Path, ...]) -> frozenset[str]:
    """What CUDA declares at global scope, which takes in C's math functions."""
    headers = (h for d in cuda_include_dirs for name in _BUILTIN_HEADERS for h in d.glob(name))
    names = {n for header in headers for n in _BUILTIN.findall(header.read_text("latin-1"))}
    return frozenset(name for name in names if not _NOT_FUNCTIONS.fullmatch(name))
