"""What --cuda-home and --cxx name. It is used or refused, never replaced."""

from apex_build.core.request import Request
from apex_build.core.toolchain import HostCompiler
from apex_build.toolchain.compilers import refusals
from apex_build.toolchain.compilers.discovery import Unusable
from apex_build.toolchain.compilers.host import inspect_compiler
from apex_build.toolchain.compilers.toolkits import Toolkit, inspect_toolkit


def named_toolkit(request: Request) -> Toolkit | None:
    if request.cuda_home is None:
        return None
    toolkit = inspect_toolkit(request.cuda_home.expanduser().absolute(), "--cuda-home")
    if isinstance(toolkit, Unusable):
        raise refusals.wrong_cuda_home(toolkit)
    return toolkit


def named_compiler(request: Request) -> HostCompiler | None:
    if request.cxx is None:
        return None
    compiler = inspect_compiler(request.cxx, "--cxx")
    if isinstance(compiler, Unusable):
        raise refusals.wrong_cxx(compiler)
    return compiler
