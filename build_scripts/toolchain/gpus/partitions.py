"""The architectures of a Slurm cluster, as seen from a node that has no GPU itself."""

import os
import re
import shlex
from contextlib import suppress

from apex_build.core.arch import Arch, normalise
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Caution, Notify
from apex_build.toolchain.gpus import sinfo
from apex_build.toolchain.gpus.models import arch_named, arch_of_device, known_archs
from apex_build.toolchain.gpus.sinfo import NodeGroup

# Who has not asked for Slurm should not wait for it.
_SECONDS_UNASKED = 3
_SECONDS_ASKED = 30
_MIG_PROFILE = re.compile(r"(\d+c\.)?\d+g\.\d+gb.*")
_CAPABILITY = re.compile(r"(?:gpu[_-]?)?(?:cc|sm)[_:-]?(\d+\.?\d)", re.IGNORECASE)


def cluster_archs(notify: Notify) -> tuple[Arch, ...]:
    """Of all partitions. Empty where there is no cluster, or it cannot tell."""
    if not sinfo.is_configured():
        return ()
    try:
        groups = sinfo.node_groups(hidden_too=False, seconds=_SECONDS_UNASKED)
    except UnsupportedError as error:
        notify(Caution(str(error)))
        return ()
    return _survey([group for group in groups if group.gpu_types], _SECONDS_UNASKED, notify)


def partition_archs(partitions: str, notify: Notify) -> tuple[Arch, ...]:
    """Of one partition, or of several with commas as sbatch takes them. Never empty."""
    if not sinfo.is_configured():
        raise UnsupportedError(
            "slurm-missing",
            "--partition needs Slurm, and sinfo is not on PATH or has no configuration.",
            "Run this on a login node, set SLURM_CONF or SLURM_CONF_SERVER, or use --arch LIST.",
        )
    cluster = sinfo.node_groups(hidden_too=True, seconds=_SECONDS_ASKED)
    groups = [group for name in partitions.split(",") for group in _gpu_nodes(name, cluster)]
    if not any(_archs_of(group, kind) for group in groups for kind in group.gpu_types):
        raise UnsupportedError("arch-unknown", *_unidentified(groups[0], groups[0].gpu_types[0]))
    return _survey(groups, _SECONDS_ASKED, notify)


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


def _survey(groups: list[NodeGroup], seconds: float, notify: Notify) -> tuple[Arch, ...]:
    found = {(group, kind): _archs_of(group, kind) for group in groups for kind in group.gpu_types}
    for cause, fix in dict.fromkeys(_unidentified(*gpu) for gpu in found if not found[gpu]):
        notify(Caution(f"{cause} {fix}"))
    if groups:
        _check_cpus({group.partition for group in groups}, seconds, notify)
    return normalise(arch for archs in found.values() for arch in archs)


def _archs_of(group: NodeGroup, gpu_type: str) -> set[Arch]:
    if arch := arch_of_device(gpu_type):
        return {arch}
    # Features describe the whole node, so they cannot speak for one of two kinds of card in it.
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
    """The cause, and the fix."""
    gres = f"gpu:{gpu_type}:1" if gpu_type else "gpu:1"
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv"]
    command = shlex.join(["srun", f"--partition={group.partition}", f"--gres={gres}", *query])
    what = f"calls GPUs {gpu_type!r}" if gpu_type else "has GPUs without a type"
    return (
        f"Partition {group.partition} {what}, which identifies no architecture.",
        f"Run `{command}`, and add what it prints to --arch.",
    )


def _check_cpus(partitions: set[str], seconds: float, notify: Notify) -> None:
    here = os.uname().machine
    for partition, cpus in sorted(sinfo.cpu_types(seconds=seconds).items()):
        if partition in partitions and (foreign := ", ".join(sorted(cpus - {here}))):
            notify(
                Caution(
                    f"Partition {partition} has {foreign} CPUs, where a wheel from this {here} "
                    f"machine does not load. Build there, with a Python for those CPUs: put "
                    f"`srun --partition={shlex.quote(partition)} --gres=gpu:1` in front of this "
                    "command and its options."
                )
            )
