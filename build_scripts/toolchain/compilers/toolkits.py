"""Finds the CUDA toolkits on this machine, following wrapper scripts and links."""

import os
import re
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from apex_build.core.arch import Arch
from apex_build.core.target import Interpreter
from apex_build.core.toolchain import Toolkit
from apex_build.toolchain.compilers import cuda_paths
from apex_build.toolchain.compilers.bounds import tabled_archs
from apex_build.toolchain.compilers.discovery import Unusable, ask, conda_prefixes, folders_in, read

NVCC = "nvcc.exe" if sys.platform == "win32" else "nvcc"
INSTALL_FOLDERS = (
    "/usr/local/cuda*",
    "/opt/cuda*",
    "/opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*",
    "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*",
)
# torch's two, then those of environment modules: EasyBuild's, Cray's, and common spellings.
_VARIABLES = (
    *("CUDA_HOME", "CUDA_PATH", "EBROOTCUDA", "CUDATOOLKIT_HOME", "CRAY_CUDATOOLKIT_DIR"),
    *("CUDA_ROOT", "CUDA_DIR", "CUDA_INSTALL_PATH", "CUDAToolkit_ROOT", "NVHPC_CUDA_HOME"),
)


def find_toolkits(interpreter: Interpreter | None = None) -> list[Toolkit | Unusable]:
    """List each toolkit once, starting with those that environment variables name."""
    found: dict[Path, Toolkit | Unusable] = {}
    for folder, origin in _candidates(interpreter):
        toolkit = inspect_toolkit(folder, origin)
        found.setdefault(toolkit.home if isinstance(toolkit, Toolkit) else folder, toolkit)
    return list(found.values())


def _candidates(interpreter: Interpreter | None) -> Iterator[tuple[Path, str]]:
    for variable in _VARIABLES:
        yield from ((folder, f"${variable}") for folder in folders_in(variable))
    for folder in folders_in("PATH"):
        if os.path.isfile(folder / NVCC):
            yield folder / NVCC, "PATH"
    for folder, origin in _default_locations(interpreter):
        if os.path.isfile(folder / "bin" / NVCC):
            yield folder, origin


def _default_locations(interpreter: Interpreter | None) -> Iterator[tuple[Path, str]]:
    yield from ((prefix, "conda environment") for prefix in conda_prefixes(interpreter))
    for nvidia in interpreter.nvidia_dirs if interpreter else ():
        yield from ((folder, "NVIDIA's wheels") for folder in sorted(nvidia.glob("cu[0-9]*")))
    for pattern in INSTALL_FOLDERS:
        yield from ((Path(folder), "installed") for folder in sorted(glob(pattern)))


def inspect_toolkit(place: Path, origin: str) -> Toolkit | Unusable:
    """Identify the toolkit at `place`, which is its folder or an nvcc found on PATH."""
    nvcc = place if origin == "PATH" else place / "bin" / NVCC
    if not os.path.isfile(nvcc):
        return Unusable(place, origin, f"it has no bin/{NVCC}{_did_you_mean(place)}")
    answer = ask(nvcc, "--version")
    version = re.search(r"release [\d.]+, V(\d+\.\d+\.\d+)", answer.output)
    if not answer.ok or not version:
        return Unusable(place, origin, " ".join(("`nvcc --version` fails:", *answer.tail(1))))
    real = next((p for p in _wrapper_targets(nvcc) if p.with_name("nvcc.profile").exists()), None)
    if not real:
        return Unusable(place, origin, "no toolkit can be found behind this nvcc")
    home = _home(nvcc, real)
    if not cuda_paths.of_toolkit(home).has("crt/host_config.h"):
        return Unusable(
            place, origin, "it is half a toolkit: nvcc's own headers, crt/, are missing"
        )
    return Toolkit(home, version[1], _archs(real, version[1]), origin)


def _did_you_mean(place: Path) -> str:
    homes = (folder for folder in place.parents[:2] if os.path.isfile(folder / "bin" / NVCC))
    return next((f"; the toolkit's folder is {home}" for home in homes), "")


def _wrapper_targets(nvcc: Path) -> Iterator[Path]:
    """Yield the programs that `nvcc` may stand for. The real one has nvcc.profile beside it."""
    yield nvcc.resolve()
    dry_run = ask(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull).output
    for here in re.findall(r"^#\$ _HERE_=(.+)$", dry_run, re.MULTILINE):
        yield Path(here.strip(), NVCC).resolve()
    # With no gcc on PATH even a dry run fails, which leaves reading the wrapper.
    for quoted, bare in re.findall(r"""["'](/[^"'\n]+/nvcc)["']|(/\S+/nvcc)\b""", read(nvcc)):
        yield Path(quoted or bare).resolve()


def _home(nvcc: Path, real: Path) -> Path:
    root = real.parent.parent
    if root.parts[-2:] == ("lib", "nvidia-cuda-toolkit"):
        return root.parent.parent  # Debian spreads the rest over /usr/include and /usr/lib.
    # Spack's views and Nix join separate packages with links; only the joined folder is whole.
    is_whole = cuda_paths.of_toolkit(root).has("cuda_runtime.h")
    joined = nvcc.with_name("nvcc.profile").exists() and not is_whole
    return nvcc.parent.parent.resolve() if joined else root


def _archs(nvcc: Path, version: str) -> tuple[Arch, ...]:
    codes = re.findall(r"^sm_\d+$", ask(nvcc, "--list-gpu-code").output, re.MULTILINE)
    return tuple(sorted(map(Arch.parse, codes))) or tabled_archs(version)
