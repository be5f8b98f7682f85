"""Proves that an nvcc and a host compiler work together, by compiling a small kernel."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from apex_build.core import home, process
from apex_build.core.errors import UnsupportedError
from apex_build.core.scratch import scratch
from apex_build.core.toolchain import HostCompiler, Toolkit
from apex_build.toolchain.compilers import cuda_paths, managed
from apex_build.toolchain.compilers.choice import MANAGED
from apex_build.toolchain.compilers.host import label

_KERNEL = """\
__global__ void halve(float* x) { x[threadIdx.x] = expf(*x) / 2; }
void launch(float* x) { halve<<<1, 1>>>(x); }
"""
_PROGRAMS = ("bin/nvcc*", "bin/ptxas", "nvvm/bin/cicc")
_TIMEOUT_SECONDS = 300


def require_working(toolkit: Toolkit, cxx: HostCompiler, include_dirs: Sequence[Path]) -> None:
    """Raise unless the kernel compiles. Success is remembered until one of the programs changes.

    A failure is not: it takes a moment to repeat, and its cause may be gone the next time.
    """
    if cxx.family == "msvc":  # it runs only in the environment that the build sets up
        return
    roots = [toolkit.home, *toolkit.home.glob("targets/*")]
    programs = [cxx.path, *(p for root in roots for name in _PROGRAMS for p in root.glob(name))]
    stamps = [(p, p.stat().st_size, p.stat().st_mtime) for p in programs if p.exists()]
    key = hashlib.sha256(ascii((sorted(stamps), cxx.version, include_dirs)).encode()).hexdigest()

    passed = home.area("toolchains") / f"trial-{key[:16]}"
    if not home.is_filled(passed) and (lines := _failure(toolkit, cxx, include_dirs)):
        message = next((line for line in lines if re.search("error|fatal", line)), lines[0])
        raise UnsupportedError(
            "toolchain-broken",
            f"With {label(cxx)}, {toolkit} cannot compile a small kernel: {message.strip()}",
            f"Delete {managed.nvcc(toolkit.release).folder} to have it fetched again."
            if toolkit.origin == MANAGED
            else "Repair that toolkit, or name other compilers with --cuda-home and --cxx. With "
            "neither option and --toolchain managed, both are fetched.",
            tuple(lines[:6]),
        )
    with suppress(OSError):  # a dry run needs no home that it can write to
        home.fill_once(passed, lambda _: None)


def _failure(toolkit: Toolkit, cxx: HostCompiler, include_dirs: Sequence[Path]) -> list[str]:
    """Compile the kernel, and return the output if that fails."""
    with scratch(10**7) as folder:

        def link(name: str, real: Path) -> Path:
            """Give a folder a plain name, since nvcc passes paths through a shell."""
            (folder / name).symlink_to(real)
            return folder / name

        prefix = cxx.path.parent.parent
        command: list[str | Path] = [link("cuda", toolkit.home) / "bin/nvcc", "-c", "kernel.cu"]
        command += ["-ccbin", link("cxx", prefix) / cxx.path.relative_to(prefix)]
        searched = (path for path in include_dirs if path != cuda_paths.SYSTEM_HEADERS)
        command += [f"-I{link(f'include{n}', path)}" for n, path in enumerate(searched)]
        (folder / "kernel.cu").write_text(_KERNEL, encoding="utf-8")
        env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        env |= {"TMPDIR": str(folder), "LC_ALL": "C"}
        result = process.run(command, cwd=folder, env=env, timeout=_TIMEOUT_SECONDS)
    lines = () if result.ok else result.tail(40) or (f"nvcc ended with status {result.status}",)
    return [line.replace(str(folder / "cuda"), str(toolkit.home)) for line in lines]
