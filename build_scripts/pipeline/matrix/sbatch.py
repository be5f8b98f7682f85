"""Runs a command as one Slurm job array, with other variables for each task."""

import os
import re
import shlex
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import process
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.events import Caution, Note, notify
from apex_build.toolchain.gpus import sinfo

_COMMAND_SECONDS = 120
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_RETRY_SECONDS = 1800  # a controller may be restarted while its jobs run on
_UNREACHABLE = re.compile(r"Unable to contact|Socket timed out|Protocol authentication")
# https://slurm.schedmd.com/squeue.html#SECTION_JOB-STATE-CODES
_ENDED = re.compile(
    "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT"
)


@dataclass(frozen=True)
class Resources:
    """What each job asks for, in Slurm's syntax. None means the cluster's default."""

    partition: str | None = None
    time: str | None = None
    mem: str | None = None
    cpus_per_task: int | None = None

    def options(self) -> list[str]:
        given = ((name, value) for name, value in vars(self).items() if value is not None)
        return [f"--{name.replace('_', '-')}={value}" for name, value in given]


@dataclass(frozen=True)
class JobArray:
    id: str
    size: int
    folder: Path  # on a filesystem that the nodes share

    def stdout(self, task: int) -> Path:
        return self.folder / f"{task}.out"

    def log(self, task: int) -> Path:
        return self.folder / f"{task}.log"

    def wait(self) -> Iterator[tuple[int, str]]:
        """Yield each task and its state as it ends. One cancelled in the queue may vanish."""
        left, started = set(range(self.size)), time.monotonic()
        while left:
            waited = time.monotonic() - started
            time.sleep(min(max(_FIRST_PAUSE, waited / 20), _LONGEST_PAUSE))
            states = self._states()
            for task in sorted(left):
                if task not in states or _ENDED.fullmatch(states[task]):
                    left.remove(task)
                    yield task, states.get(task, "CANCELLED or no longer listed")

    def _states(self) -> dict[int, str]:
        command = ["squeue", f"--jobs={self.id}", "--noheader", "--array", "--states=all"]
        deadline, warned = time.monotonic() + _RETRY_SECONDS, False
        while not (done := _run([*command, "--format=%K %T"])).ok:
            if "Invalid job id" in done.output:
                return {}
            if time.monotonic() > deadline:
                raise _unreachable("squeue", done)
            if not warned:
                notify(Caution(f"squeue fails, and is asked again: {' '.join(done.tail(1))}"))
            warned = True
            time.sleep(_LONGEST_PAUSE)
        rows = re.findall(r"^(\d+) (\w+)$", done.output, re.MULTILINE)
        return {int(task): state for task, state in rows}


def require_accepted(resources: Resources) -> None:
    """Check with `sbatch --test-only`, so that a wrong partition shows before any download."""
    if not (shutil.which("sbatch") and sinfo.is_configured()):
        cause = "--executor slurm needs Slurm's sbatch, and no cluster is set up on this machine."
        raise UnsupportedError("slurm-missing", cause, "Run it on a login node.")
    done = _run(["sbatch", "--test-only", *resources.options(), "--wrap=true"])
    # --test-only also says this while the nodes are down, when a real job would wait for them.
    if not (done.ok or "not available" in done.output):
        raise _submit_error(done)


@contextmanager
def submitted(
    command: Sequence[str], tasks: Sequence[Mapping[str, str]], resources: Resources, folder: Path
) -> Iterator[JobArray]:
    """Submit the tasks, and cancel them if the block raises, as on Ctrl-C."""
    # By name, they can be cancelled even if the interruption comes before sbatch has answered.
    name = f"apex-build-{uuid.uuid4().hex[:8]}"
    try:
        yield _submit(name, _script(command, tasks, folder), len(tasks), resources, folder)
    except BaseException as error:
        if not (isinstance(error, InputError) and error.finding.id == "slurm-refused"):
            _cancel(name)
        raise


def _submit(name: str, text: str, size: int, resources: Resources, folder: Path) -> JobArray:
    options = [f"--job-name={name}", f"--array=0-{size - 1}", *resources.options()]
    log = os.fspath(folder).replace("%", "%%") + "/%a.log"
    # The file is private, since a variable may hold a password. sbatch keeps its own copy.
    with tempfile.NamedTemporaryFile(suffix=".sh") as script:
        script.write(os.fsencode(text))
        script.flush()
        fixed = ["--parsable", "--export=ALL", f"--output={log}", f"--error={log}"]
        done = _run(["sbatch", *fixed, *options, script.name])
    if not (done.ok and (job := re.search(r"^(\d+)(;\S+)?$", done.output, re.MULTILINE))):
        raise _submit_error(done)
    return JobArray(job[1], size, folder)


def _script(command: Sequence[str], tasks: Sequence[Mapping[str, str]], folder: Path) -> str:
    cases = (
        f"{task}) export {shlex.join(map('='.join, variables.items()))} ;;"
        for task, variables in enumerate(tasks)
    )
    run = f'exec {shlex.join(command)} > {shlex.quote(str(folder))}/"$SLURM_ARRAY_TASK_ID".out'
    return "\n".join(["#!/bin/sh", 'case "$SLURM_ARRAY_TASK_ID" in', *cases, "esac", run, ""])


def _cancel(name: str) -> None:
    if _run(["scancel", f"--name={name}"]).ok:
        notify(Note("Cancelled the Slurm jobs."))
    else:
        notify(Caution(f"The Slurm jobs may still be running: `scancel --name={name}` ends them."))


def _run(command: list[str]) -> process.Completed:
    # SQUEUE_PARTITION and the like would hide jobs. SBATCH_ACCOUNT and the like must stay.
    unwanted = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return process.run(command, env=env, timeout=_COMMAND_SECONDS)


def _submit_error(done: process.Completed) -> ApexBuildError:
    if done.timed_out or _UNREACHABLE.search(done.output):
        return _unreachable("sbatch", done)
    fix = "Check --partition, --time, --mem and --jobs. SBATCH_ACCOUNT names an account."
    return InputError("slurm-refused", "Slurm does not take these jobs.", fix, done.tail(3))


def _unreachable(program: str, done: process.Completed) -> UnsupportedError:
    cause = f"Slurm's {program} gets no answer from the cluster."
    fix = "When `squeue` works, run the same command to go on."
    return UnsupportedError("slurm-unreachable", cause, fix, done.tail(3))
