"""Gives each module its own kernels, out of the device code of a unit that it shares.

cicc writes a unit's kernels as PTX, and a C++ "stub" file that launches them and registers them
with the CUDA runtime. Both are divided here, by the namespaces of the joined files.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from apex_build.builder.engines.fast.nvcc.phases import UnknownNvccStepsError
from apex_build.builder.engines.fast.units import NAMESPACE
from apex_build.builder.workspace import FIXED_TIME, HERE, Workspace

FATBIN_SOURCE = "fatbin.c"

_ENTRY = re.compile(r"^(?:\.\w+ )*\.entry (\S+)\([^{;]*\{", re.MULTILINE)
_BRACE = re.compile(r'//.*|"[^"\n]*"|\{|\}')  # `re` skips quickly to these first characters
_FILE = re.compile(r'(\.file\s+\d+ )"(.*)".*')

_CALLBACK, _CONSTRUCTOR = "__nv_cudaEntityRegisterCallback", "__sti____cudaRegisterAll"
_REGISTRATION = re.compile(
    rf"static void {_CALLBACK}\(\s*void \*\*(\w+)\)\s*\{{([^{{}}]*)\}}\s*"
    rf"static void {_CONSTRUCTOR}\w*\(void\)\s*\{{\s*__cudaRegisterBinary\({_CALLBACK}\);\s*\}}"
)
_DROPPED = re.compile(
    rf'^(# \d+.*|#include "(crt/host_runtime\.h|{FATBIN_SOURCE})"'
    rf"|static void ({_CALLBACK}|{_CONSTRUCTOR}\w*)\([^{{}}\n]*;)\n",
    re.MULTILINE,
)
_CAST = re.compile(r"__cudaRegisterEntry\(.*,(?=[^,]*,[^,]*$)", re.DOTALL)
# __cudaRegisterBinary takes the address of whatever is named __fatDeviceText.
_REGISTER = 'extern "C" __attribute__((visibility("hidden"))) void {}(const char& __fatDeviceText)'


def _is_own(code: str, namespaces: Collection[str]) -> bool:
    """Tell whether this belongs to one of these files, or else to a library."""
    named = NAMESPACE.findall(code)
    return not named or any(name in namespaces for name in named)


def own_ptx(ptx: str, namespaces: Collection[str], workspace: Workspace) -> str:
    """Remove the kernels of other files, and what differs between machines."""
    kept, start = [], 0
    is_shared = not set(NAMESPACE.findall(ptx)).issubset(namespaces)
    for name, begin, end in _entries(ptx) if is_shared else ():
        if not _is_own(name, namespaces):
            kept.append(ptx[start:begin])
            start = end

    def fixed(file: re.Match[str]) -> str:
        """Give a `.file` a portable path and a fixed time, or ptxas records the real time."""
        path = workspace.portable(file[2])
        return f'{file[1]}"{"" if path.startswith("/") else f"{HERE}/"}{path}", {FIXED_TIME}, 0'

    return _FILE.sub(fixed, "".join([*kept, ptx[start:]]))


@lru_cache(2)  # the modules of a unit ask one after another
def _entries(ptx: str) -> list[tuple[str, int, int]]:
    """Return each kernel's name, start and end."""
    return [(e[1], e.start(), _closing_brace(ptx, e.end())) for e in _ENTRY.finditer(ptx)]


def _closing_brace(ptx: str, start: int) -> int:
    depth = 1
    for token in _BRACE.finditer(ptx, start):
        if not (depth := depth + (token[0] == "{") - (token[0] == "}")):
            return token.end()
    raise UnknownNvccStepsError("a kernel in its PTX does not end")


def joined_stubs(stubs: Sequence[tuple[str, Mapping[str, Collection[str]]]]) -> str:
    """Join stub files, each given with its modules: a function's name, and their namespaces.

    In place of nvcc's constructor, that function registers the module's kernels. `constructor`
    calls it, so that the host's code does not depend on the machine code.
    """
    internal = "#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__\n"
    pieces = [f'{internal}#include "crt/host_runtime.h"\n']
    for number, (text, modules) in enumerate(stubs):
        stub = _renumbered(_DROPPED.sub("", text), f"__T{number}_")
        if not (found := _REGISTRATION.search(stub)):
            raise UnknownNvccStepsError("it registers kernels in an unknown way")
        before, after = stub[: found.start()], stub[found.end() :]
        if _CALLBACK in before + after:
            raise UnknownNvccStepsError("it registers kernels in an unknown way")
        pieces += [before, *_registrations(found[1], found[2].split(";"), modules), after]
    return "".join(pieces)


def _renumbered(stub: str, prefix: str) -> str:
    """Name cicc's temporaries by their order here. Its own numbers vary with the architecture."""
    numbers: dict[str, int] = {}
    return re.sub(
        r"\b__T\d+\b", lambda t: f"{prefix}{numbers.setdefault(t[0], len(numbers))}", stub
    )


def _registrations(
    handle: str, statements: Sequence[str], modules: Mapping[str, Collection[str]]
) -> Iterator[str]:
    for name, namespaces in modules.items():
        # The cast before a kernel's name may spell a type as another file does.
        own = ";".join(s for s in statements if _is_own(_CAST.sub("", s), namespaces))
        yield f"static void {name}_each(void** {handle}) {{{own}}}\n"
        yield f"{_REGISTER.format(name)} {{ __cudaRegisterBinary({name}_each); }}\n"


def constructor(name: str) -> str:
    """Return the source of an object that holds a fatbin, and registers it on loading."""
    return (
        f'#include "{FATBIN_SOURCE}"\n{_REGISTER.format(name)};\n'
        "__attribute__((constructor)) static void load() {\n"
        f"  {name}(reinterpret_cast<const char&>(__fatDeviceText));\n}}\n"
    )
