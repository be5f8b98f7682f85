"""Turns a CompilerChoice into a Toolchain, fetching what is not here yet."""

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from apex_build.core import home
from apex_build.core.errors import ApexBuildError, UnsupportedError
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import HostCompiler, Toolchain, Toolkit
from apex_build.toolchain.compilers import cuda_paths, managed, portability, trial
from apex_build.toolchain.compilers.choice import MANAGED, CompilerChoice
from apex_build.toolchain.compilers.cuda_paths import SearchPath
from apex_build.toolchain.compilers.discovery import Unusable
from apex_build.toolchain.compilers.host import inspect_compiler
from apex_build.toolchain.compilers.managed import Download
from apex_build.toolchain.compilers.toolkits import inspect_toolkit


def provide(
    choice: CompilerChoice, interpreter: Interpreter, *, offline: bool, log: Path
) -> Toolchain:
    for download in choice.managed:
        fetch(download, offline, log)
    cxx = fetched_compiler(choice.cxx) if isinstance(choice.cxx, Download) else choice.cxx
    cuda = None
    if toolkit := choice.toolkit:
        toolkit = fetched_toolkit(toolkit) if isinstance(toolkit, Download) else toolkit
        paths = search_path(toolkit, choice.gap_filler, interpreter)
        trial.require_working(toolkit, cxx, paths.include_dirs)
        cuda = replace(toolkit, include_dirs=paths.include_dirs, library_dirs=paths.library_dirs)
    return Toolchain(cxx, cuda, portability.link_flags(cxx, interpreter))


def fetch(download: Download, offline: bool, log: Path) -> None:
    def fill(folder: Path) -> None:
        download.install(offline=offline, log=log)
        # A compiler that does not run here must not count as fetched.
        if download.kind == "gcc":
            portability.adapt_conda_gcc(folder)
            fetched_compiler(download)
        elif download.kind == "nvcc":
            fetched_toolkit(download)

    home.fill_once(download.folder, fill)


def fetched_toolkit(download: Download) -> Toolkit:
    toolkit = inspect_toolkit(download.cuda_home, MANAGED)
    if isinstance(toolkit, Unusable):
        raise _broken_download(download, toolkit)
    return toolkit


def fetched_compiler(download: Download) -> HostCompiler:
    compiler = inspect_compiler(str(managed.gcc_path(download)), MANAGED)
    if isinstance(compiler, Unusable):
        raise _broken_download(download, compiler)
    return replace(compiler, managed=True)


def _broken_download(download: Download, found: Unusable) -> ApexBuildError:
    fix = f"Delete {download.folder} to have it fetched again."
    if not download.is_fetched:  # `fill_once` is about to delete it
        fix = f"Nothing was kept. Check that your mirror of {download.source} serves it whole."
    return UnsupportedError(
        "toolchain-broken",
        f"The fetched {download.what} does not work: {found.reason}.",
        f"{fix} If {home.root()} is mounted noexec, set APEX_BUILD_HOME to another disk.",
    )


def search_path(toolkit: Toolkit, filler: Download | None, interpreter: Interpreter) -> SearchPath:
    """Return the toolkit's own folders, then those that fill its gaps."""
    found = cuda_paths.of_toolkit(toolkit.home)
    found += cuda_paths.beside_torch(interpreter, Version(toolkit.version).major)
    if filler and filler.is_fetched:
        found += cuda_paths.of_toolkit(filler.cuda_home)
    if cuda_paths.SYSTEM_HEADERS in found.include_dirs:
        return replace(found, include_dirs=_without_shadowing(found.include_dirs))
    return found


def _without_shadowing(folders: tuple[Path, ...]) -> tuple[Path, ...]:
    """Drop the folders whose CUDA headers would hide Debian's: /usr/include is searched last."""
    own = {path.name for path in cuda_paths.SYSTEM_HEADERS.glob("cu*.h")}
    return tuple(f for f in folders if not any(path.name in own for path in f.glob("cu*.h")))
