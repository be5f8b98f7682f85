"""The errors raised when no toolchain fits, with the fixes that apply to this request."""

import os
from collections.abc import Sequence

from apex_build.core.errors import ApexBuildError, UnsupportedError
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import CompilerOptions, Toolkit
from apex_build.toolchain.compilers import managed
from apex_build.toolchain.compilers.bounds import Objection
from apex_build.toolchain.compilers.cuda_paths import Component
from apex_build.toolchain.compilers.discovery import Unusable


def require_python_headers(interpreter: Interpreter) -> None:
    if not os.path.isfile(interpreter.include_dir / "Python.h"):
        python = interpreter.target.python
        raise UnsupportedError(
            "build-tools-missing",
            f"{interpreter.executable} has no Python.h, which every extension includes.",
            f"Install python{python}-dev (Debian, Ubuntu) or python{python}-devel (Fedora, RHEL, "
            "SUSE). Without root, use a Python from conda or uv, which comes with its headers.",
            (f"not in {interpreter.include_dir}",),
        )


def no_nvcc(options: CompilerOptions, release: str, seen: Sequence[Unusable]) -> ApexBuildError:
    cause = f"No nvcc was found, and this torch needs that of CUDA {release}."
    if named := next((each for each in seen if each.origin == "$CUDA_HOME"), None):
        cause += f" $CUDA_HOME is {named.path}, but {named.reason}."
    id = "cuda-home-wrong" if named else "nvcc-missing"
    return UnsupportedError(id, cause, _how_to_get_cuda(options, release))


def mismatch(options: CompilerOptions, release: str, toolkit: Toolkit) -> ApexBuildError:
    cause = f"torch was built with CUDA {release}, but the toolkit is {toolkit}."
    fix = _how_to_get_cuda(options, release)
    if toolkit.release.split(".")[0] != release.split(".")[0]:
        return UnsupportedError("cuda-major-mismatch", cause, fix)
    fix += " To build with this toolkit anyway, add --allow-cuda-minor-mismatch."
    return UnsupportedError("cuda-minor-mismatch", cause, fix)


def incomplete(
    options: CompilerOptions, toolkit: str, release: str, gaps: Sequence[Component]
) -> ApexBuildError:
    files = ", ".join(file for part in gaps if not part.optional for file in part.files)
    cause = f"{files} cannot be found in the toolkit or beside torch. The toolkit is {toolkit}."
    install = f"Install the whole CUDA {release} toolkit"
    blockers = _download_blockers(options) if managed.can_fetch_cuda(release) else []
    return UnsupportedError("cuda-headers-missing", cause, _install_or_fetch(install, blockers))


def no_compiler(
    options: CompilerOptions, interpreter: Interpreter, rejected: Sequence[tuple[str, Objection]]
) -> ApexBuildError:
    if interpreter.target.is_windows:
        id, cause = "msvc", "No cl.exe was found."
        wanted = "an MSVC toolset that fits" if rejected else '"Desktop development with C++"'
        fix = f"Add {wanted} with the Visual Studio Installer."
    else:
        id, cause = "build-tools-missing", "No C++ compiler was found."
        named = ["--cxx"] if options.cxx else []
        blockers = [*named, *_download_blockers(options)] if managed.can_fetch() else []
        install = "Name a g++ that fits with --cxx" if rejected else "Install g++ (gcc-c++ on RHEL)"
        fix = _install_or_fetch(install, blockers)
    if rejected:
        compiler, objection = rejected[0]
        id, cause = objection.id, f"{compiler} cannot be used: {objection.reason}."
    return UnsupportedError(id, cause, fix)


def _how_to_get_cuda(options: CompilerOptions, release: str) -> str:
    install = f"Install CUDA {release} and name it with --cuda-home"
    if managed.can_fetch_cuda(release):
        named = ["--cuda-home"] if options.cuda_home else []
        return _install_or_fetch(install, [*named, *_download_blockers(options)])
    fix = f"{install}: it cannot be fetched."
    if managed.nvccs(release, other_minors=True) and not options.allow_cuda_minor_mismatch:
        fix += " With --allow-cuda-minor-mismatch, a later minor version can."
    return f"{fix} `--ext cpp_ext` and `--ext none` need no nvcc."


def _download_blockers(options: CompilerOptions) -> list[str]:
    """Return the given options that prevent a download."""
    system = ["--toolchain system"] if options.toolchain == "system" else []
    return [*system, *(["--offline"] if options.offline else [])]


def _install_or_fetch(by_hand: str, blockers: Sequence[str]) -> str:
    if not blockers:
        return f"{by_hand}."
    ahead = " (`apex-build download` does so ahead of time)" if "--offline" in blockers else ""
    return f"{by_hand}, or leave out {' and '.join(blockers)} to have it fetched{ahead}."
