"""CUDA architectures, and which code runs on which GPU."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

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

    def gencode_flags(self) -> list[str]:
        kinds = ["sm", "compute"] if self.ptx else ["sm"]
        return [f"-gencode=arch=compute_{self.code},code={kind}_{self.code}" for kind in kinds]

    def machine_code_runs_on(self, gpu: "Arch") -> bool:
        if self.suffix == "a":
            return gpu.capability == self.capability
        return gpu.major == self.major and gpu.minor >= self.minor

    def ptx_runs_on(self, gpu: "Arch") -> bool:
        if self.suffix:
            return self.machine_code_runs_on(gpu)
        return gpu.capability >= self.capability

    def runs_on(self, gpu: "Arch") -> bool:
        return self.machine_code_runs_on(gpu) or (self.ptx and self.ptx_runs_on(gpu))

    def covers(self, wanted: "Arch") -> bool:
        """Tell whether a build for this satisfies an explicit request for `wanted`.

        A suffix asks for instructions that plain code lacks, and `+PTX` for future GPUs. PTX never
        stands in for machine code that was asked for: it is compiled anew on the user's GPU.
        """
        return (
            self.machine_code_runs_on(wanted)
            and (self.suffix == wanted.suffix or (not wanted.suffix and self.suffix == "f"))
            and (self.ptx or not wanted.ptx)
        )


def normalise(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """Sort, and fold `9.0` into `9.0+PTX`."""
    unique = set(archs)
    return tuple(sorted(a for a in unique if a.ptx or replace(a, ptx=True) not in unique))


def arch_list(archs: Iterable[Arch]) -> str:
    """Format them as in TORCH_CUDA_ARCH_LIST."""
    return ";".join(map(str, archs))
