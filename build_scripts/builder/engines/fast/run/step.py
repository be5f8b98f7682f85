"""A step of the build, and what came of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from apex_build.builder.engines.compile_errors import was_killed
from apex_build.builder.engines.fast.nvcc.phases import Command
from apex_build.builder.engines.fast.units import SourceFile, Unit

_SIGKILL_STATUSES = (-9, 137)


@dataclass(frozen=True, eq=False)
class CompileStep:
    """Commands that make some files of a unit from others."""

    phase: str
    unit: Unit
    actions: Sequence[Command | Callable[[], None]]
    inputs: tuple[str, ...]  # their content is in its key, and it waits for those that steps make
    outputs: tuple[str, ...]
    _: KW_ONLY
    byproducts: tuple[str, ...] = ()  # what else its commands write, which no other step reads
    cost: float = 0.1  # a guess, in seconds
    env: Mapping[str, str] = field(default_factory=dict)
    sources: tuple[SourceFile, ...] = ()  # the files whose code it preprocesses
    seconds_per_mb: float = 0  # of its inputs, on top of `cost`
    precompile: Command = ()  # makes its precompiled header; run once, and only if needed

    @property
    def is_stored(self) -> bool:
        """Whether its outputs go into the object store. Quick steps take less than a lookup."""
        return self.phase not in ("select", "join", "fatbinary")

    @property
    def name(self) -> str:
        """What it has in common with the same step for another torch or architecture."""
        module = self.outputs[0].split("/")[2] if self.phase == "ptxas" else ""
        first = (self.sources or self.unit.files)[0]
        return f"{self.phase} {first.name} {len(self.unit.files)} {self.unit.mode.name} {module}"


@dataclass(frozen=True)
class StepResult:
    step: CompileStep
    status: int = 0
    output: str = ""
    read: Sequence[str] = ()  # the files in its depfile
    has_compiled: bool = False  # as against restored, or too quick to store
    seconds: float = 0
    peak_bytes: int = 0

    @property
    def killed(self) -> bool:
        return self.status in _SIGKILL_STATUSES or (self.status != 0 and was_killed(self.output))
