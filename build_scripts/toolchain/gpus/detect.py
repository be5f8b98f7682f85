"""What `--arch` asks for, as far as that can be told without a compiler."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from apex_build.core.arch import Arch, arch_list, normalise
from apex_build.core.events import Caution, Note, Notify
from apex_build.toolchain.gpus import partitions
from apex_build.toolchain.gpus.devices import visible_devices
from apex_build.toolchain.gpus.parsing import parse_list

ArchSource = Literal["option", "gpus", "slurm", "environment", "all"]

VARIABLE = "TORCH_CUDA_ARCH_LIST"
_DETECT = ("auto", "native")


@dataclass(frozen=True)
class ArchRequest:
    archs: tuple[Arch, ...] | None  # None: all that both torch and nvcc support
    source: ArchSource

    @property
    def detected(self) -> bool:
        """These are GPUs that were found, so any code that runs on them will do."""
        return self.source in ("gpus", "slurm")


def asks_to_detect(text: str) -> bool:
    return text.strip().lower() in _DETECT


def wanted(text: str | None, *, partition: str | None, notify: Notify) -> ArchRequest:
    """`text` is --arch. Without it the variable counts first, and with `auto` last."""
    if text is not None and not asks_to_detect(text):
        if partition:
            notify(Caution("--partition has no effect, since --arch names the architectures."))
        return _listed(text, "--arch", "option")
    if partition:
        archs = partitions.partition_archs(partition, notify)
        notify(Note(f"Architectures {arch_list(archs)}, from Slurm's partition {partition}."))
        return ArchRequest(archs, "slurm")
    if text is None and (named := _from_variable(notify)):
        return named
    return _from_gpus(notify) or _from_slurm(notify) or _from_variable(notify) or _all(notify)


def _listed(text: str, origin: str, source: ArchSource) -> ArchRequest:
    if text.strip().lower() == "all":
        return ArchRequest(None, "all")
    return ArchRequest(parse_list(text, origin), source)


def _from_variable(notify: Notify) -> ArchRequest | None:
    text = os.environ.get(VARIABLE, "").strip()
    if not text or text.lower() in _DETECT:
        return None
    named = _listed(text, f"${VARIABLE}", "environment")
    notify(Note(f"Architectures {arch_list(named.archs or ()) or 'all'}, from ${VARIABLE}."))
    return named


def _from_gpus(notify: Notify) -> ArchRequest | None:
    devices = visible_devices()
    for name in sorted({device.name for device in devices if not device.arch}):
        notify(Caution(f"The driver does not tell the architecture of {name}: add it to --arch."))
    counts = Counter(device.name for device in devices if device.arch)
    if not counts:
        return None
    archs = normalise(device.arch for device in devices if device.arch)
    names = ", ".join(f"{count} x {name}" for name, count in counts.items())
    notify(Note(f"Architectures {arch_list(archs)}, from this machine's GPUs: {names}."))
    return ArchRequest(archs, "gpus")


def _from_slurm(notify: Notify) -> ArchRequest | None:
    if not (archs := partitions.cluster_archs(notify)):
        return None
    notify(Note(f"Architectures {arch_list(archs)}, from all of Slurm's partitions."))
    return ArchRequest(archs, "slurm")


def _all(notify: Notify) -> ArchRequest:
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    because = "" if selection is None else f" (CUDA_VISIBLE_DEVICES is {selection!r})"
    notify(
        Note(
            f"No GPU was identified{because}, so the wheel is for every architecture that both "
            "torch and nvcc support. --arch narrows that."
        )
    )
    return ArchRequest(None, "all")
