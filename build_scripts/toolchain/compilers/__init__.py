"""Finds, or fetches, an nvcc and a host compiler that suit the target's torch and each other.

A cache hit calls only `identify`, so the rest is imported when it is first asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from apex_build.core.request import Request

__all__ = [
    "CompilerChoice",
    "choose",
    "find_compilers",
    "find_toolkits",
    "identify",
    "provide",
    "require_toolkit",
]

_MODULES = {
    "CompilerChoice": "choice",
    "choose": "selection",
    "find_compilers": "host",
    "find_toolkits": "toolkits",
    "provide": "provision",
    "require_toolkit": "selection",
}

if TYPE_CHECKING:
    from apex_build.toolchain.compilers.choice import CompilerChoice
    from apex_build.toolchain.compilers.host import find_compilers
    from apex_build.toolchain.compilers.provision import provide
    from apex_build.toolchain.compilers.selection import choose, require_toolkit
    from apex_build.toolchain.compilers.toolkits import find_toolkits
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def identify(request: Request) -> tuple[str | None, str | None]:
    """nvcc's version and the host compiler's label, each only if the request names it."""
    if request.cuda_home is None and request.cxx is None:
        return None, None
    from apex_build.toolchain.compilers.host import label
    from apex_build.toolchain.compilers.selection import named_compiler, named_toolkit

    toolkit, compiler = named_toolkit(request), named_compiler(request)
    return toolkit.version if toolkit else None, label(compiler) if compiler else None
