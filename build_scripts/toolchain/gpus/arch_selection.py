"""Fits the wanted architectures to what nvcc can compile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from apex_build.core.arch import Arch, arch_list, normalise
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, Notify
from apex_build.core.tables import table
from apex_build.toolchain.gpus.detect import VARIABLE, ArchRequest
from apex_build.toolchain.gpus.models import is_embedded

_LONG_LIST = 3


@dataclass(frozen=True)
class _Nvcc:
    version: str
    archs: tuple[Arch, ...]

    def has(self, arch: Arch) -> bool:
        return Arch(*arch.capability) in self.archs

    def compiles(self, arch: Arch) -> bool:
        return self.has(arch) and Version(self.version) >= Version(_suffix_since(arch))

    def unsupported(self, what: str, fix: str) -> UnsupportedError:
        cause = f"nvcc {self.version} cannot compile for {what}."
        return UnsupportedError(
            "arch-unsupported", cause, fix, (f"It has {arch_list(self.archs)}",)
        )

    def nearest_below(self, gpu: Arch) -> Arch | None:
        """With PTX, which the driver compiles for a newer GPU."""
        older = [a for a in self.archs if a.capability < gpu.capability and not is_embedded(a)]
        return replace(max(older), ptx=True) if older else None


def select_archs(
    wanted: ArchRequest,
    *,
    nvcc_archs: Sequence[Arch],
    nvcc_version: str,
    torch_archs: Sequence[Arch],
    notify: Notify,
) -> tuple[Arch, ...]:
    """What to compile. A list that somebody wrote is met exactly, found GPUs as well as can be."""
    nvcc = _Nvcc(nvcc_version, normalise(nvcc_archs))
    if wanted.archs is None:
        archs = _common(nvcc, torch_archs)
    elif wanted.detected:
        archs = _serving(wanted.archs, nvcc, notify)
    else:
        archs = wanted.archs
        _require(archs, nvcc, f"${VARIABLE}" if wanted.source == "environment" else "--arch")
    _check_torch(wanted.archs or (), archs, torch_archs, notify)
    if wanted.archs is None or (wanted.source != "option" and len(archs) >= _LONG_LIST):
        notify(_cost(archs, wanted))
    return archs


def torch_archs(torch_dir: Path) -> tuple[Arch, ...]:
    """What torch's own kernels were compiled for; empty if it does not say."""
    try:
        config = (torch_dir / "include/ATen/cuda/CUDAConfig.h").read_text("utf-8", "replace")
    except OSError:
        return ()
    targets = " ".join(re.findall(r"\bcode=([^;\s]+)", config))
    return normalise(map(Arch.parse, re.findall(r"(?:sm|compute)_\d{2,3}[af]?\b", targets)))


def _common(nvcc: _Nvcc, torch: Sequence[Arch]) -> tuple[Arch, ...]:
    if not torch:
        return tuple(arch for arch in nvcc.archs if not is_embedded(arch))
    if shared := normalise(replace(arch, suffix="") for arch in torch if nvcc.has(arch)):
        return shared
    raise nvcc.unsupported(
        f"any of torch's architectures ({arch_list(torch)})",
        "Use the CUDA toolkit that torch was built with (--toolchain managed), or give --arch.",
    )


def _serving(gpus: Sequence[Arch], nvcc: _Nvcc, notify: Notify) -> tuple[Arch, ...]:
    chosen = {gpu: gpu if nvcc.has(gpu) else nvcc.nearest_below(gpu) for gpu in gpus}
    if not any(chosen.values()):
        raise nvcc.unsupported(
            f"the GPUs that were found ({arch_list(gpus)}): they are too old for it",
            "Install a torch built with an older CUDA, or build for other GPUs with --arch.",
        )
    for gpu, arch in chosen.items():
        if arch != gpu:
            notify(_compromise(gpu, arch, nvcc))
    return normalise(filter(None, chosen.values()))


def _compromise(gpu: Arch, arch: Arch | None, nvcc: _Nvcc) -> Caution:
    if arch is None:
        return Caution(
            f"GPUs of architecture {gpu} are too old for nvcc {nvcc.version} and are left out. "
            "They need a torch built with an older CUDA."
        )
    how = "which runs on them" if arch.machine_code_runs_on(gpu) else "compiled on first use"
    return Caution(
        f"GPUs of architecture {gpu} are newer than nvcc {nvcc.version}, so they get {arch}, "
        f"{how}. Code of their own needs a torch built with a newer CUDA."
    )


def _require(archs: Sequence[Arch], nvcc: _Nvcc, origin: str) -> None:
    ways = {arch: _way_out(arch, nvcc, origin) for arch in archs if not nvcc.compiles(arch)}
    if not ways:
        return
    fixes = list(dict.fromkeys(filter(None, ways.values())))
    too_old = [arch for arch, way in ways.items() if not way]
    if len(too_old) == len(archs):
        fixes.append("Install a torch built with an older CUDA, or name one with --torch.")
    elif too_old:
        leave = f"Leave {arch_list(too_old)} out of {origin}"
        fixes.append(f"{leave}, or install a torch built with an older CUDA.")
    raise nvcc.unsupported(f"{arch_list(ways)}, which {origin} asks for", " ".join(fixes))


def _way_out(arch: Arch, nvcc: _Nvcc, origin: str) -> str | None:
    """None if it is too old for this nvcc."""
    if nvcc.has(arch):
        since = f"the suffix {arch.suffix!r} came with CUDA {_suffix_since(arch)}"
        return f"Write {replace(arch, suffix='')} in {origin}: {since}."
    twin = table("gpus")["renumbered"].get(str(Arch(*arch.capability)))
    if twin and nvcc.has(Arch.parse(twin)):
        return f"This CUDA calls the same GPU {twin}: write that in {origin}."
    if older := nvcc.nearest_below(arch):
        return f"Write {older} in {origin}, or install a torch built with a newer CUDA."
    return None


def _suffix_since(arch: Arch) -> str:
    return str(table("gpus")["suffixes"][arch.suffix]["cuda"]) if arch.suffix else "0"


def _check_torch(
    gpus: Sequence[Arch], built: Sequence[Arch], torch: Sequence[Arch], notify: Notify
) -> None:
    served = [gpu for gpu in gpus if any(arch.runs_on(gpu) for arch in built)]
    lacking = [gpu for gpu in served if not any(arch.runs_on(gpu) for arch in torch)]
    if torch and lacking:
        notify(
            Caution(
                f"torch itself has no code for {arch_list(lacking)}, only {arch_list(torch)}. "
                "The wheel will have it, but those GPUs need another build of torch."
            )
        )


def _cost(archs: Sequence[Arch], wanted: ArchRequest) -> Note:
    also = " or --partition NAME" if wanted.source == "slurm" else ""
    return Note(
        f"Compiling for {arch_list(archs)}. Every CUDA file is compiled once for each "
        f"architecture, so time and size grow with the list. To narrow it, name your GPU, "
        f"as in --arch {Arch(*archs[len(archs) // 2].capability)}{also}."
    )
