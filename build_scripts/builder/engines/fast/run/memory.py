"""Lets a step start only when there is memory for it."""

from collections.abc import Collection

from apex_build.builder.costs import Cost, Costs
from apex_build.builder.engines.fast.run.step import CompileStep, StepResult
from apex_build.builder.engines.fast.units import CompileMode

# Until a step like it has been measured. flash-attn's kernels take 6.7 GB, and a joined unit 1.3.
_UNKNOWN_KERNELS, _UNKNOWN_OTHER = 7 * 10**9, 2 * 10**9
_SAME_STEP, _SIMILAR_STEP = 1.1, 1.25  # margins


class Memory:
    def __init__(self, room: int | None, costs: Costs) -> None:
        self._room, self.costs = room, costs
        self._largest: dict[tuple[str, CompileMode], int] = {}  # in this build

    def admits(self, step: CompileStep, running: Collection[CompileStep]) -> bool:
        """Tell whether it fits beside the others. One that does not fit at all runs alone."""
        needs = [need for each in running if (need := self._expected(each))]
        need = self._expected(step)
        return not (self._room and needs and need) or need + sum(needs) <= self._room

    def learn(self, result: StepResult) -> None:
        """Note what a step took. A restored one counts with what it took when it was compiled."""
        step, kind = result.step, (result.step.phase, result.step.unit.mode)
        if result.has_compiled:
            extension = step.unit.files[0].module.extension
            is_per_arch = step.phase in ("cicc", "ptxas", "nvcc")
            seconds = round(result.seconds, 1)
            self.costs.add(step.name, Cost(seconds, result.peak_bytes, extension, is_per_arch))
        if known := self.costs.known.get(step.name):
            self._largest[kind] = max(known.peak_bytes, self._largest.get(kind, 0))

    def _expected(self, step: CompileStep) -> int:
        if not step.is_stored:
            return 0
        if known := self.costs.known.get(step.name):
            return int(known.peak_bytes * _SAME_STEP)
        if similar := self._largest.get((step.phase, step.unit.mode)):
            return int(similar * _SIMILAR_STEP)
        may_be_heavy = step.unit.is_cuda and step.unit.mode is CompileMode.PLAIN
        return _UNKNOWN_KERNELS if may_be_heavy else _UNKNOWN_OTHER
