"""A real Slurm cluster on loopback: munged, slurmctld, and one slurmd that runs jobs.

    with slurm_cluster() as cluster:
        subprocess.run(["sbatch", "--wait", "--wrap", "true"], env={**os.environ, **cluster.env})

Debian's packages: slurmctld slurmd slurm-client munge.
"""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

PACKAGES = "slurmctld slurmd slurm-client munge"
PROGRAMS = ("munged", "slurmctld", "slurmd", "sinfo", "sbatch", "scancel", "scontrol", "squeue")
MUNGE_FILES = ("socket", "key-file", "pid-file", "seed-file")
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])

# Slurm listens either everywhere or on the address of the host's name, so the daemons get this one.
LOOPBACK_HOSTNAME = """
#include <string.h>
int gethostname(char *name, size_t size) { strncpy(name, "localhost", size); return 0; }
"""


@dataclass(frozen=True)
class Node:
    partition: str
    gres: str = ""  # "gpu:a100:2"
    features: str = ""


WORKER = Node("batch", "gpu:a100:2")


@dataclass(frozen=True)
class Cluster:
    folder: Path

    @property
    def env(self):
        """The variables by which Slurm's commands find this cluster."""
        return {"SLURM_CONF": str(self.folder / "slurm.conf")}

    def run(self, *command):
        env = {**os.environ, **self.env}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    def wait_for_jobs(self):
        """Wait for an empty queue. `sbatch --wait` is slower: it polls after 2 and 10 seconds."""
        _wait(self, "the end of all jobs", lambda: not self.run("squeue", "--noheader").stdout)

    def logs(self):
        return "\n".join(log.read_text(errors="replace") for log in self.folder.glob("*.log"))


def require_slurm():
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs Slurm ({missing[0]} is missing): apt-get install {PACKAGES}")


@contextmanager
def slurm_cluster(worker=WORKER, declared=(), *, cpus=2, worker_prefix=()):
    """Start a cluster, and stop it when the block ends.

    `worker` runs jobs, in the default partition. `declared` nodes are only listed by sinfo.
    `worker_prefix` is a command that starts slurmd, such as ("setarch", "i686").
    """
    require_slurm()
    with ExitStack() as stack:
        # Not pytest's folder: a socket's path may have only 107 bytes.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        cluster = Cluster(folder)
        _configure(folder, worker, declared, cpus)
        munge = [f"--{name}={folder}/munge.{name}" for name in MUNGE_FILES]
        stack.enter_context(_daemon(cluster, "munged", ["--foreground", "--force", *munge]))
        _wait(cluster, "munged", (folder / "munge.socket").exists)
        stack.enter_context(_daemon(cluster, "slurmctld", ["-D"]))
        _wait(cluster, "slurmctld", lambda: "Running as primary" in cluster.logs())
        stack.enter_context(_daemon(cluster, "slurmd", ["-D", "-N", "node0"], worker_prefix))
        state = ("sinfo", "--noheader", "--nodes=node0", "--format=%t")
        _wait(cluster, "slurmd", lambda: "idle" in cluster.run(*state).stdout.split())
        stack.callback(_cancel_jobs, cluster)
        yield cluster


def write_client_config(folder, controller_port):
    """Write a slurm.conf that names a controller on a port of this machine."""
    config = folder / "slurm.conf"
    config.write_text(
        f"ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={controller_port}\n"
        f"AuthInfo=socket={folder}/munge.socket\n"
    )
    return config


def _configure(folder, worker, declared, cpus):
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        controller_port, worker_port = first.getsockname()[1], second.getsockname()[1]
    settings = f"""
        SlurmdPort={worker_port}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={getpass.getuser()}
        SlurmdUser={getpass.getuser()}
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        PlugStackConfig={folder}/plugstack.conf
        MailProg=/bin/true
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
        SlurmdParameters=config_overrides
        KillWait=2
        GresTypes=gpu
    """
    lines = [*map(str.strip, settings.splitlines()), *_topology([worker, *declared], cpus), ""]
    with write_client_config(folder, controller_port).open("a") as config:
        config.write("\n".join(lines))
    (folder / "gres.conf").write_text("".join(_devices(worker)))
    (folder / "munge.key-file").touch(0o600)
    (folder / "munge.key-file").write_bytes(os.urandom(128))
    compile_c = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "hostname.so"]
    subprocess.run(compile_c, input=LOOPBACK_HOSTNAME, text=True, check=True)


def _topology(nodes, cpus):
    for index, node in enumerate(nodes):
        yield " ".join(
            [
                f"NodeName=node{index} NodeAddr=127.0.0.{index + 1} CPUs={cpus} RealMemory=64000",
                f"Gres={node.gres}" if node.gres else "",
                f"Features={node.features}" if node.features else "",
                "State=DOWN" if index else "",
            ]
        )
    for name in dict.fromkeys(node.partition for node in nodes):
        members = ",".join(f"node{i}" for i, node in enumerate(nodes) if node.partition == name)
        default = "YES" if name == nodes[0].partition else "NO"
        yield f"PartitionName={name} Nodes={members} Default={default}"


def _devices(worker):
    """Yield gres.conf's lines. slurmd wants a device file for each GPU, but never opens it."""
    files = iter(["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"])
    for gres in filter(None, worker.gres.split(",")):
        _, *kind, count = gres.split(":")
        typed = f"Type={kind[0]}" if kind else ""
        for _ in range(int(count)):
            yield f"NodeName=node0 Name=gpu {typed} File={next(files)}\n"


@contextmanager
def _daemon(cluster, name, arguments, prefix=()):
    env = {**os.environ, **cluster.env, "LD_PRELOAD": str(cluster.folder / "hostname.so")}
    command = [*prefix, shutil.which(name, path=SEARCH_PATH), *arguments]
    with (cluster.folder / f"{name}.log").open("w") as log:
        daemon = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=cluster.folder
        )
    try:
        yield
    finally:
        daemon.terminate()
        try:
            daemon.wait(10)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()


def _cancel_jobs(cluster):
    """Cancel the cluster's jobs, which would outlive slurmd."""
    cluster.run("scancel", f"--user={getpass.getuser()}")
    cluster.wait_for_jobs()


def _wait(cluster, what, is_ready):
    deadline = time.monotonic() + 60
    while not is_ready():
        assert time.monotonic() < deadline, f"waited in vain for {what}:\n{cluster.logs()}"
        time.sleep(0.05)
