"""Runs a check's script in the target, and tells a crash from a fault of the machine."""

import json
import os
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apex_build.builder.verification.unpacked import Unpacked
from apex_build.builder.workspace import target_env
from apex_build.core import process
from apex_build.toolchain.python.interpreter import script_command

_TIMEOUT_SECONDS = 900
# What selects or reaches the GPU. Not CUDA_FORCE_PTX_JIT and its kin, which hide a wheel's code.
_GPU_VARIABLES = re.compile(r"(?!CUDA_\w+_JIT$)(CUDA|NVIDIA|NV|GPU|HIP|ROCR|HSA|PYTORCH|LD)_\w+")
# A program brings these on itself. Any other signal was sent to it, as by the OOM killer or Slurm.
_CRASHES = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP"}
_REPORT = "report: "


@dataclass(frozen=True)
class Outcome:
    """What a script reported, and how it ended.

    It reports `doing` before each use of the wheel's code, and `status` and `detail` at the end.
    """

    report: dict[str, Any]
    completed: process.Completed

    @property
    def passed(self) -> bool:
        return self.completed.ok and self.report.get("status") == "passed"

    @property
    def interrupted(self) -> bool:
        """Tell whether the script was ended from outside."""
        crashes = {-number for number in signal.Signals if number.name in _CRASHES}
        status = self.completed.status
        return self.completed.timed_out or (status < 0 and status not in crashes)

    @property
    def ending(self) -> str:
        """Say how the script ended, and what it was doing."""
        completed = self.completed
        doing = "exiting" if "status" in self.report else self.report.get("doing", "starting torch")
        if completed.timed_out:
            return f"Python was stopped after {_TIMEOUT_SECONDS} seconds, while {doing}"
        if completed.status < 0:
            verb = "was killed" if self.interrupted else "crashed"
            return f"Python {verb} while {doing}: {signal.strsignal(-completed.status)}"
        last = [line for line in completed.tail(1) if not line.startswith(_REPORT)]
        return ": ".join([f"Python ended with status {completed.status} while {doing}", *last])


@dataclass(frozen=True)
class Runner:
    wheel: Unpacked
    python: Path
    overlays: Sequence[Path]  # folders with the requirements that the target lacks
    log: Path
    cuda: str  # the release that compiled the wheel's device code
    driver_stub: Path | None = None  # to load where there is no libcuda

    def run(self, script: str, argument: Any) -> Outcome:
        for_gpu = {key: value for key, value in os.environ.items() if _GPU_VARIABLES.fullmatch(key)}
        completed = process.run(
            script_command(self.python, script, argument),
            cwd=self.wheel.folder,
            env={**for_gpu, **target_env(self.overlays)},
            log=self.log,
            timeout=_TIMEOUT_SECONDS,
        )
        report: dict[str, Any] = {}
        for line in completed.output.split("\n"):
            if line.startswith(_REPORT):
                with suppress(ValueError):  # cut short, or mixed with other output
                    report |= json.loads(line.removeprefix(_REPORT))
        return Outcome(report, completed)
