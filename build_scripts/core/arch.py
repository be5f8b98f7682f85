"""CUDA architectures, and which code runs on which GPU.

Here `cuda` is the release that compiled the code, and `driver` the newest release that the GPU's
driver supports. `driver` is None where it cannot be asked, as for a Slurm partition.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from apex_build.core.tables import table

_SPELLING = re.compile(
    r"(?P<prefix>sm_?|compute_)?(?:(?P<major>\d{1,2})\.(?P<minor>\d)|(?P<digits>\d{2,3}))"
    r"(?P<suffix>[af]?)(?P<ptx>\+ptx)?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True, order=True)
class Arch:
    """Machine code for one compute capability, and with `ptx` its portable form as well."""

    major: int
    minor: int
    suffix: str = ""
    ptx: bool = False

    @classmethod
    def parse(cls, text: str) -> "Arch":
        """Read `8.0`, `80`, `sm_80`, `9.0a` or `9.0+PTX`; raise ValueError for anything else."""
        match = _SPELLING.fullmatch(text.strip())
        if not match:
            raise ValueError(f"not a CUDA architecture: {text!r}")
        major, minor = divmod(int(match["digits"] or match["major"] + match["minor"]), 10)
        ptx = bool(match["ptx"]) or (match["prefix"] or "").lower() == "compute_"
        return cls(major, minor, match["suffix"].lower(), ptx)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}{'+PTX' if self.ptx else ''}"

    @property
    def capability(self) -> tuple[int, int]:
        return self.major, self.minor

    @property
    def code(self) -> str:
        """The name in nvcc's flags, after `sm_` or `compute_`."""
        return f"{self.major}{self.minor}{self.suffix}"

    @property
    def plain(self) -> "Arch":
        return Arch(self.major, self.minor)

    @property
    def is_embedded(self) -> bool:
        return str(self.plain) in table("gpus")["embedded"]

    @property
    def renumbered(self) -> "Arch | None":
        """The same chip's number in other CUDA releases."""
        number = table("gpus")["renumbered"].get(str(self.plain))
        return Arch.parse(number) if number else None

    def gencode_flags(self) -> list[str]:
        kinds = ["sm", "compute"] if self.ptx else ["sm"]
        return [f"-gencode=arch=compute_{self.code},code={kind}_{self.code}" for kind in kinds]

    def machine_code_runs_on(self, gpu: "Arch", cuda: str) -> bool:
        if gpu.capability == self.capability:
            return True
        if self.suffix == "a":
            return False
        if self.is_embedded:
            return gpu.plain == self.renumbered
        if gpu.is_embedded:
            since = table("gpus")["runs_card_code_since"].get(str(gpu.plain))
            if not since or _release(cuda) < _release(since):
                return False
        return gpu.major == self.major and gpu.minor >= self.minor

    def ptx_runs_on(self, gpu: "Arch", cuda: str, driver: str | None) -> bool:
        fits = self.machine_code_runs_on(gpu, cuda) if self.suffix else gpu.plain >= self.plain
        return fits and driver_compiles_ptx(driver, cuda, gpu)

    def runs_on(self, gpu: "Arch", cuda: str, driver: str | None) -> bool:
        by_ptx = self.ptx and self.ptx_runs_on(gpu, cuda, driver)
        return by_ptx or self.machine_code_runs_on(gpu, cuda)

    def covers(self, wanted: "Arch", cuda: str) -> bool:
        """Tell whether a build for this satisfies an explicit request for `wanted`.

        A suffix asks for instructions that plain code lacks, and `+PTX` for future GPUs. PTX never
        stands in for machine code that was asked for: it is compiled anew on the user's GPU.
        """
        return (
            self.machine_code_runs_on(wanted, cuda)
            and (self.suffix == wanted.suffix or (not wanted.suffix and self.suffix == "f"))
            and (self.ptx or not wanted.ptx)
        )


def driver_runs_machine_code(driver: str | None, cuda: str) -> bool:
    """Tell whether the driver may be new enough. Since CUDA 11, the major version decides."""
    needed = _release(cuda)
    return driver is None or _release(driver) >= (needed[:1] if needed >= (11,) else needed)


def driver_compiles_ptx(driver: str | None, cuda: str, gpu: Arch) -> bool:
    """Tell whether the driver is sure to. An unknown one counts as the oldest for that GPU."""
    return _release(driver or _first_cuda_for(gpu)) >= _release(cuda)


def _first_cuda_for(gpu: Arch) -> str:
    releases: dict[str, dict[str, str]] = table("compilers")["cuda"]
    knowing = (cuda for cuda, row in releases.items() if gpu.plain.code in row["archs"].split())
    return min(knowing, key=_release, default=max(releases, key=_release))


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def normalise(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """Sort, and fold `9.0` into `9.0+PTX`."""
    unique = set(archs)
    return tuple(sorted(a for a in unique if a.ptx or replace(a, ptx=True) not in unique))


def arch_list(archs: Iterable[Arch]) -> str:
    """Format them as in TORCH_CUDA_ARCH_LIST."""
    return ";".join(map(str, archs))
