"""Resolves --arch into architectures, from the option, the GPUs, Slurm or the environment."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from apex_build.core.arch import Arch, arch_list, normalise
from apex_build.core.events import Caution, Note, notify
from apex_build.toolchain.gpus import partitions
from apex_build.toolchain.gpus.arch_parser import empty_list_error, parse_list
from apex_build.toolchain.gpus.devices import driver_cuda, visible_devices

ArchOption = Literal["auto", "all"] | tuple[Arch, ...]
ArchSource = Literal["option", "gpus", "slurm", "environment", "all"]

VARIABLE = "TORCH_CUDA_ARCH_LIST"


@dataclass(frozen=True)
class ArchRequest:
    archs: tuple[Arch, ...] | None  # None: all that both torch and nvcc support
    source: ArchSource
    driver_cuda: str | None = None  # known only for this machine's GPUs

    @property
    def detected(self) -> bool:
        """Whether these are GPUs that were found, so that any code that runs on them will do."""
        return self.source in ("gpus", "slurm")


def parse_arch_option(text: str, origin: str = "--arch") -> ArchOption:
    if (word := text.strip().lower()) in ("auto", "native"):
        return "auto"
    return "all" if word == "all" else parse_list(text, origin)


def resolve_archs(option: ArchOption | None, *, partition: str | None) -> ArchRequest:
    """Detect the GPUs unless --arch names them.

    TORCH_CUDA_ARCH_LIST comes before detection if there is no --arch, and after it with `auto`.
    """
    if option is not None and option != "auto":
        if partition:
            notify(Caution("--partition has no effect, since --arch names the architectures."))
        return _listed(option, "option")
    if partition:
        archs = partitions.partition_archs(partition)
        notify(Note(f"Architectures {arch_list(archs)}, from Slurm's partition {partition}."))
        return ArchRequest(archs, "slurm")
    if option is None and (named := _from_variable()):
        return named
    return _from_gpus() or _from_slurm() or _from_variable() or _all()


def _listed(option: Literal["all"] | tuple[Arch, ...], source: ArchSource) -> ArchRequest:
    if not option:  # not refused sooner, as it does no harm to a build without kernels
        raise empty_list_error("--arch" if source == "option" else f"${VARIABLE}")
    return ArchRequest(None, "all") if option == "all" else ArchRequest(option, source)


def _from_variable() -> ArchRequest | None:
    option = parse_arch_option(os.environ.get(VARIABLE, "").strip() or "auto", f"${VARIABLE}")
    if option == "auto":
        return None
    named = _listed(option, "environment")
    notify(Note(f"Architectures {arch_list(named.archs or ()) or 'all'}, from ${VARIABLE}."))
    return named


def _from_gpus() -> ArchRequest | None:
    devices = visible_devices()
    for name in sorted({device.name for device in devices if not device.arch}):
        notify(Caution(f"The driver does not tell the architecture of {name}: add it to --arch."))
    counts = Counter(device.name for device in devices if device.arch)
    if not counts:
        return None
    archs = normalise(device.arch for device in devices if device.arch)
    names = ", ".join(f"{count} x {name}" for name, count in counts.items())
    notify(Note(f"Architectures {arch_list(archs)}, from this machine's GPUs: {names}."))
    return ArchRequest(archs, "gpus", driver_cuda())


def _from_slurm() -> ArchRequest | None:
    if not (archs := partitions.cluster_archs()):
        return None
    notify(Note(f"Architectures {arch_list(archs)}, from all of Slurm's partitions."))
    return ArchRequest(archs, "slurm")


def _all() -> ArchRequest:
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    because = "" if selection is None else f" (CUDA_VISIBLE_DEVICES is {selection!r})"
    scope = "every architecture that both torch and nvcc support"
    text = f"No GPU was identified{because}, so the wheel is for {scope}. --arch narrows that."
    notify(Note(text))
    return ArchRequest(None, "all")
