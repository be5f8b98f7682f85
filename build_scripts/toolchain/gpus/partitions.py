"""Works out the GPU architectures of Slurm partitions from their GRES and features."""

import os
import re
import shlex
from contextlib import suppress

from apex_build.core.arch import Arch, normalise
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Caution, notify
from apex_build.toolchain.gpus import sinfo
from apex_build.toolchain.gpus.models import arch_named, arch_of_device, known_archs
from apex_build.toolchain.gpus.sinfo import NodeGroup

# In seconds. A user who did not give --partition should not have to wait for Slurm.
_AUTO_TIMEOUT = 3
_PARTITION_TIMEOUT = 30
_MIG_PROFILE = re.compile(r"(\d+c\.)?\d+g\.\d+gb.*")
_CAPABILITY = re.compile(r"(?:gpu[_-]?)?(?:cc|sm)[_:-]?(\d+\.?\d)", re.IGNORECASE)


def cluster_archs() -> tuple[Arch, ...]:
    """Return the architectures of all partitions; none if Slurm is absent or does not answer."""
    if not sinfo.is_configured():
        return ()
    try:
        groups = sinfo.node_groups(hidden_too=False, seconds=_AUTO_TIMEOUT)
    except UnsupportedError as error:
        notify(Caution(str(error)))
        return ()
    return _collect_archs([group for group in groups if group.gpu_types], _AUTO_TIMEOUT)


def partition_archs(partitions: str) -> tuple[Arch, ...]:
    """Return the architectures of comma-separated partitions, or raise if none is known."""
    if not sinfo.is_configured():
        raise UnsupportedError(
            "slurm-missing",
            "--partition needs Slurm, and sinfo is not on PATH or has no configuration.",
            "Run this on a login node, set SLURM_CONF or SLURM_CONF_SERVER, or use --arch LIST.",
        )
    cluster = sinfo.node_groups(hidden_too=True, seconds=_PARTITION_TIMEOUT)
    groups = [group for name in partitions.split(",") for group in _gpu_nodes(name, cluster)]
    if not any(_archs_of(group, kind) for group in groups for kind in group.gpu_types):
        raise UnsupportedError("arch-unknown", *_unidentified(groups[0], groups[0].gpu_types[0]))
    return _collect_archs(groups, _PARTITION_TIMEOUT)


def _gpu_nodes(name: str, cluster: list[NodeGroup]) -> list[NodeGroup]:
    if groups := [group for group in cluster if group.partition == name and group.gpu_types]:
        return groups
    exists = any(group.partition == name for group in cluster)
    others = ", ".join(sorted({group.partition for group in cluster if group.gpu_types}))
    raise InputError(
        "partition-invalid",
        f"Partition {name!r} has no GPUs." if exists else f"Slurm has no partition {name!r}.",
        f"These have GPUs: {others}." if others else "None has GPUs: name them with --arch.",
    )


def _collect_archs(groups: list[NodeGroup], seconds: float) -> tuple[Arch, ...]:
    found = {(group, kind): _archs_of(group, kind) for group in groups for kind in group.gpu_types}
    for cause, fix in dict.fromkeys(_unidentified(*gpu) for gpu in found if not found[gpu]):
        notify(Caution(f"{cause} {fix}"))
    if groups:
        _warn_of_other_cpus({group.partition for group in groups}, seconds)
    return normalise(arch for archs in found.values() for arch in archs)


def _archs_of(group: NodeGroup, gpu_type: str) -> set[Arch]:
    if arch := arch_of_device(gpu_type):
        return {arch}
    # Features describe the whole node, so they are ambiguous if it has two kinds of card.
    cards = {kind for kind in group.gpu_types if not _MIG_PROFILE.fullmatch(kind)}
    if gpu_type in cards and len(cards) > 1:
        return set()
    return set(filter(None, map(_feature_arch, group.features)))


def _feature_arch(feature: str) -> Arch | None:
    if match := _CAPABILITY.fullmatch(feature):
        with suppress(ValueError):
            return arch if (arch := Arch.parse(match[1])) in known_archs() else None
    # A bare number is as likely a CPU's model or an amount of memory.
    return None if feature.isdigit() else arch_named(feature)


def _unidentified(group: NodeGroup, gpu_type: str) -> tuple[str, str]:
    """Return the cause and the fix for a GPU type of unknown architecture."""
    gres = f"gpu:{gpu_type}:1" if gpu_type else "gpu:1"
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv"]
    command = shlex.join(["srun", f"--partition={group.partition}", f"--gres={gres}", *query])
    what = f"calls GPUs {gpu_type!r}" if gpu_type else "has GPUs without a type"
    return (
        f"Partition {group.partition} {what}, which identifies no architecture.",
        f"Run `{command}`, and add what it prints to --arch.",
    )


def _warn_of_other_cpus(partitions: set[str], seconds: float) -> None:
    here = os.uname().machine
    for partition, cpus in sorted(sinfo.cpu_types(seconds=seconds).items()):
        if partition in partitions and (foreign := ", ".join(sorted(cpus - {here}))):
            srun = f"srun --partition={shlex.quote(partition)} --gres=gpu:1"
            text = (
                f"Partition {partition} has {foreign} CPUs, where a wheel from this {here} "
                f"machine does not load. Build there, with a Python for those CPUs: put `{srun}` "
                "in front of this command and its options."
            )
            notify(Caution(text))
