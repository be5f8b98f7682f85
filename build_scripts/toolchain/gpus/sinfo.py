"""Queries Slurm for the GPUs, features and CPU types of its partitions."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import process
from apex_build.core.errors import UnsupportedError

_PACKAGED_IN = (Path("/usr/bin"), Path("/bin"))
_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


@dataclass(frozen=True)
class NodeGroup:
    """The nodes of a partition that are alike: one line of sinfo."""

    partition: str
    gpu_types: tuple[str, ...]  # "" for GPUs that were declared without a type
    features: tuple[str, ...]


def is_configured() -> bool:
    """Tell whether sinfo has a configuration. Without one it searches DNS or hangs a minute."""
    sinfo = shutil.which("sinfo")
    if not sinfo:
        return False
    if os.environ.get("SLURM_CONF_SERVER"):
        return True
    if named := os.environ.get("SLURM_CONF"):
        return os.path.isfile(named)
    # A site's own build, or wrapper, may keep its configuration anywhere.
    return Path(sinfo).resolve().parent not in _PACKAGED_IN or any(map(os.path.isfile, _CONFIGS))


def node_groups(*, hidden_too: bool, seconds: float) -> list[NodeGroup]:
    options = ["-h", "-o", "%P|%G|%f", *(["--all"] if hidden_too else [])]
    answer = _ask(["sinfo", *options], seconds)
    if not answer.ok:
        problem = f"did not answer within {seconds:g} s" if answer.timed_out else "failed"
        raise UnsupportedError(
            "slurm-unreachable",
            f"Slurm's sinfo {problem}, so the cluster's GPUs are not known.",
            "Check that `sinfo` works, or name the GPUs with --arch.",
            answer.tail(3),
        )
    rows = (line.strip().split("|") for line in answer.output.splitlines())
    return [_node_group(*row) for row in rows if len(row) == 3]


def cpu_types(*, seconds: float) -> dict[str, set[str]]:
    """Map each partition to its nodes' `uname -m`. A node that was never up reports none."""
    found: dict[str, set[str]] = {}
    for line in _ask(["scontrol", "--oneliner", "show", "node"], seconds).output.splitlines():
        if match := re.search(r" Arch=(\w+) .* Partitions=(\S+)", line):
            for partition in match[2].split(","):
                found.setdefault(partition, set()).add(match[1])
    return found


def _ask(command: list[str], seconds: float) -> process.Completed:
    # SINFO_PARTITION and the like would narrow or reshape the answer.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SINFO_")}
    return process.run(command, env=env, timeout=seconds)


def _node_group(partition: str, gres: str, features: str) -> NodeGroup:
    resources = (entry.split(":") for entry in re.sub(r"\([^)]*\)", "", gres).split(","))
    types = [_gpu_type(rest) for kind, *rest in resources if kind == "gpu" and rest[-1:] != ["0"]]
    return NodeGroup(partition.removesuffix("*"), tuple(types), tuple(features.split(",")))


def _gpu_type(fields: list[str]) -> str:
    """Return the type in `[type:][no_consume:]count`. It may be a number, as in gpu:3090:4."""
    named = [field for field in fields if field != "no_consume"]
    return named[0] if len(named) > 1 or (named and not named[0].isdigit()) else ""
