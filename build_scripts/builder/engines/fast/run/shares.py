"""Divides a build's steps among shards. It uses only the steps' guessed costs, so all agree."""

from collections.abc import Sequence

from apex_build.builder.engines.fast.run.step import CompileStep
from apex_build.core.shard import Shard


def share_of(steps: Sequence[CompileStep], shard: Shard) -> list[CompileStep]:
    """Give each chain, the dearest first, to the shard that has least. Return this shard's."""
    loads, own = [0.0] * shard.of, set[CompileStep]()
    for chain in sorted(_chains(steps), key=lambda chain: -_cost(chain)):
        least = loads.index(min(loads))
        loads[least] += _cost(chain)
        own.update(chain if least == shard.number - 1 else ())
    return [step for step in steps if step in own]


def _chains(steps: Sequence[CompileStep]) -> list[list[CompileStep]]:
    """Group the steps that wait for each other. fatbinary, which waits for all, is left out."""
    chains: list[list[CompileStep]] = []
    for step in (step for step in steps if step.phase != "fatbinary"):
        before = [c for c in chains if any({*step.inputs} & {*other.outputs} for other in c)]
        chains = [chain for chain in chains if chain not in before]
        chains.append([*(other for chain in before for other in chain), step])
    return chains


def _cost(chain: Sequence[CompileStep]) -> float:
    return sum(step.cost for step in chain)
