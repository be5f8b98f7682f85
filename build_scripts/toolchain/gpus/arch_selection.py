"""Selects the architectures to compile, given those wanted and those that nvcc supports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from apex_build.core.arch import Arch, arch_list, driver_runs_machine_code, normalise
from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.tables import table
from apex_build.toolchain.gpus.detect import VARIABLE, ArchRequest

_LONG_LIST = 3


@dataclass(frozen=True)
class _Nvcc:
    version: str
    archs: tuple[Arch, ...]

    def has(self, arch: Arch) -> bool:
        return arch.plain in self.archs

    def compiles(self, arch: Arch) -> bool:
        return self.has(arch) and Version(self.version) >= Version(_suffix_since(arch))

    def unsupported(self, what: str, fix: str) -> UnsupportedError:
        cause = f"nvcc {self.version} cannot compile for {what}."
        evidence = (f"It has {arch_list(self.archs)}",)
        return UnsupportedError("arch-unsupported", cause, fix, evidence)

    def number_for(self, gpu: Arch) -> Arch | None:
        """Return what this nvcc calls `gpu`, if it knows that chip."""
        return next((arch for arch in (gpu.plain, gpu.renumbered) if arch in self.archs), None)

    def nearest_below(self, gpu: Arch) -> Arch | None:
        """Return the newest older architecture, with PTX for the driver to compile for `gpu`."""
        older = [a for a in self.archs if a.capability < gpu.capability and not a.is_embedded]
        return replace(max(older), ptx=True) if older else None


def select_archs(
    wanted: ArchRequest,
    *,
    nvcc_archs: Sequence[Arch],
    nvcc_version: str,
    torch_archs: Sequence[Arch],
) -> tuple[Arch, ...]:
    """Return what to compile: a given list exactly, or the best that nvcc has for found GPUs."""
    nvcc = _Nvcc(nvcc_version, normalise(nvcc_archs))
    if wanted.archs is None:
        archs = _shared_with_torch(nvcc, torch_archs)
    elif wanted.detected:
        archs = _for_detected_gpus(wanted.archs, wanted.driver_cuda, nvcc)
    else:
        archs = wanted.archs
        _require_supported(
            archs, nvcc, f"${VARIABLE}" if wanted.source == "environment" else "--arch"
        )
    _warn_if_torch_lacks(wanted, archs, torch_archs, nvcc.version)
    if wanted.archs is None or (wanted.source != "option" and len(archs) >= _LONG_LIST):
        notify(_build_time_note(archs, wanted))
    return archs


def torch_archs(torch_dir: Path) -> tuple[Arch, ...]:
    """Return the architectures of torch's own kernels; none if its header does not list them."""
    try:
        config = (torch_dir / "include/ATen/cuda/CUDAConfig.h").read_text("utf-8", "replace")
    except OSError:
        return ()
    targets = " ".join(re.findall(r"\bcode=([^;\s]+)", config))
    return normalise(map(Arch.parse, re.findall(r"(?:sm|compute)_\d{2,3}[af]?\b", targets)))


def _shared_with_torch(nvcc: _Nvcc, torch: Sequence[Arch]) -> tuple[Arch, ...]:
    if not torch:
        return tuple(arch for arch in nvcc.archs if not arch.is_embedded)
    if shared := normalise(replace(arch, suffix="") for arch in torch if nvcc.has(arch)):
        return shared
    raise nvcc.unsupported(
        f"any of torch's architectures ({arch_list(torch)})",
        "Use the CUDA toolkit that torch was built with (--toolchain managed), or give --arch.",
    )


def _for_detected_gpus(gpus: Sequence[Arch], driver: str | None, nvcc: _Nvcc) -> tuple[Arch, ...]:
    chosen = {gpu: nvcc.number_for(gpu) or nvcc.nearest_below(gpu) for gpu in gpus}
    if not any(chosen.values()):
        raise nvcc.unsupported(
            f"the GPUs that were found ({arch_list(gpus)}): they are too old for it",
            "Install a torch built with an older CUDA, or build for other GPUs with --arch.",
        )
    for gpu, arch in chosen.items():
        if arch and driver:
            _require_driver(gpu, arch, driver, nvcc.version)
        if not nvcc.number_for(gpu):
            notify(_fallback_warning(gpu, arch, nvcc))
    return normalise(filter(None, chosen.values()))


def _require_driver(gpu: Arch, arch: Arch, driver: str, cuda: str) -> None:
    if not (driver_runs_machine_code(driver, cuda) and arch.runs_on(gpu, cuda, driver)):
        raise UnsupportedError(
            "driver-too-old",
            f"This machine's driver supports only CUDA {driver}, so code from nvcc {cuda} "
            f"would not run on its GPUs of architecture {gpu}.",
            f"Upgrade the driver, or use a torch built with CUDA {driver} or older. "
            f"To build for another machine, name its GPUs, as in --arch {arch}.",
        )


def _fallback_warning(gpu: Arch, arch: Arch | None, nvcc: _Nvcc) -> Caution:
    if arch is None:
        return Caution(
            f"GPUs of architecture {gpu} are too old for nvcc {nvcc.version} and are left out. "
            "They need a torch built with an older CUDA."
        )
    runs = arch.machine_code_runs_on(gpu, nvcc.version)
    how = "which runs on them" if runs else "compiled on first use"
    return Caution(
        f"GPUs of architecture {gpu} are newer than nvcc {nvcc.version}, so they get {arch}, "
        f"{how}. Code of their own needs a torch built with a newer CUDA."
    )


def _require_supported(archs: Sequence[Arch], nvcc: _Nvcc, origin: str) -> None:
    advice = {arch: _suggest_fix(arch, nvcc, origin) for arch in archs if not nvcc.compiles(arch)}
    if not advice:
        return
    fixes = list(dict.fromkeys(filter(None, advice.values())))
    too_old = [arch for arch, fix in advice.items() if not fix]
    if len(too_old) == len(archs):
        fixes.append("Install a torch built with an older CUDA, or name one with --torch.")
    elif too_old:
        leave = f"Leave {arch_list(too_old)} out of {origin}"
        fixes.append(f"{leave}, or install a torch built with an older CUDA.")
    raise nvcc.unsupported(f"{arch_list(advice)}, which {origin} asks for", " ".join(fixes))


def _suggest_fix(arch: Arch, nvcc: _Nvcc, origin: str) -> str | None:
    """Suggest what to write instead of `arch`, or None if it is too old for this nvcc."""
    if nvcc.has(arch):
        since = f"the suffix {arch.suffix!r} came with CUDA {_suffix_since(arch)}"
        return f"Write {replace(arch, suffix='')} in {origin}: {since}."
    if twin := nvcc.number_for(arch):
        return f"This CUDA calls the same GPU {twin}: write that in {origin}."
    if older := nvcc.nearest_below(arch):
        return f"Write {older} in {origin}, or install a torch built with a newer CUDA."
    return None


def _suffix_since(arch: Arch) -> str:
    return str(table("gpus")["suffixes"][arch.suffix]["cuda"]) if arch.suffix else "0"


def _warn_if_torch_lacks(
    wanted: ArchRequest, built: Sequence[Arch], torch: Sequence[Arch], cuda: str
) -> None:
    def is_served(gpu: Arch, archs: Sequence[Arch]) -> bool:
        return any(arch.runs_on(gpu, cuda, wanted.driver_cuda or cuda) for arch in archs)

    gpus = wanted.archs or ()
    lacking = [gpu for gpu in gpus if is_served(gpu, built) and not is_served(gpu, torch)]
    if torch and lacking:
        notify(
            Caution(
                f"torch itself has no code for {arch_list(lacking)}, only {arch_list(torch)}. "
                "The wheel will have it, but those GPUs need another build of torch."
            )
        )


def _build_time_note(archs: Sequence[Arch], wanted: ArchRequest) -> Note:
    also = " or --partition NAME" if wanted.source == "slurm" else ""
    return Note(
        f"Compiling for {arch_list(archs)}. Every CUDA file is compiled once for each "
        f"architecture, so time and size grow with the list. To narrow it, name your GPU, "
        f"as in --arch {archs[len(archs) // 2].plain}{also}."
    )
