"""Which steps a shard takes, and which may run side by side."""

import pytest

from apex_build.builder.costs import Costs
from apex_build.builder.engines.fast.run.memory import Memory
from apex_build.builder.engines.fast.run.shares import share_of
from apex_build.builder.engines.fast.run.step import CompileStep, StepResult
from apex_build.builder.engines.fast.units import CompileMode, SourceFile, Unit
from apex_build.builder.includes import Includes
from apex_build.builder.recipe import Module
from apex_build.cache import Caches
from apex_build.core.errors import InputError
from apex_build.core.shard import Shard, parse_shard

GB = 10**9
MODULE = Module("kernels", "cuda_ext", (), (), (), (), ())


def steps_of(name, cost=1, archs=("80",)):
    unit = Unit((SourceFile(MODULE, f"src/{name}.cu", Includes()),), CompileMode.PLAIN)
    steps = []
    for arch in archs:
        ptx, cubin = f"units/{name}/m/{arch}.ptx", f"units/{name}/m/{arch}.cubin"
        steps.append(CompileStep("cicc", unit, (), (), (ptx,), cost=cost))
        steps.append(CompileStep("ptxas", unit, (), (ptx,), (cubin,), cost=0))
    cubins = tuple(step.outputs[0] for step in steps[1::2])
    return [*steps, CompileStep("fatbinary", unit, (), cubins, (f"units/{name}/fatbin.o",))]


@pytest.fixture
def objects(tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path))
    return Caches.open((), offline=True).objects()


def test_shards_take_each_step_once_with_its_inputs_and_equal_costs():
    steps = [s for n, cost in enumerate((6, 3, 2, 1)) for s in steps_of(n, cost, ("80", "90"))]
    shares = [share_of(steps, Shard(number, 4)) for number in (1, 2, 3, 4)]
    assert [sum(step.cost for step in share) for share in shares] == [6, 6, 6, 6]
    taken = [step for share in shares for step in share]
    assert sorted(taken, key=steps.index) == [step for step in steps if step.phase != "fatbinary"]
    for share in shares:
        assert {n for s in share for n in s.inputs} <= {n for s in share for n in s.outputs}


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "1/1001", "a/b", "1/2/3"])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(InputError, match="Give I/N"):
        parse_shard(text)


def test_unknown_kernels_start_carefully_and_widen_once_one_is_measured(objects):
    first, second, third, fourth = (steps_of(name)[0] for name in "abcd")
    memory = Memory(4 * GB, Costs(objects, "heavy"))
    assert memory.admits(first, []) and not memory.admits(second, [first])
    memory.learn(StepResult(first, has_compiled=True, seconds=9, peak_bytes=int(1.5 * GB)))
    assert memory.admits(third, [second]) and not memory.admits(fourth, [second, third])


def test_the_next_build_knows_each_steps_own_peak(objects):
    peaks = {"light": 1, "other": 1, "heavy": 4}
    earlier = Memory(None, Costs(objects, "heavy"))
    for name, peak in peaks.items():
        earlier.learn(StepResult(steps_of(name)[0], has_compiled=True, peak_bytes=peak * GB))
    earlier.costs.save(3)
    light, other, heavy = (steps_of(name, archs=("90",))[0] for name in peaks)
    memory = Memory(5 * GB, Costs(objects, "heavy"))
    assert memory.admits(other, [light]) and not memory.admits(heavy, [light])
    assert not Memory(5 * GB, Costs(objects, "another")).admits(other, [light])


def test_a_resumed_build_remembers_its_heaviest_step(objects):
    heavy, light, third, fourth = (steps_of(name)[0] for name in "abcd")
    stopped = Memory(None, Costs(objects, "heavy"))
    stopped.learn(StepResult(heavy, has_compiled=True, peak_bytes=6 * GB))
    stopped.costs.save(4)
    memory = Memory(10 * GB, Costs(objects, "heavy"))
    memory.learn(StepResult(heavy))
    memory.learn(StepResult(light, has_compiled=True, peak_bytes=3 * GB))
    assert not memory.admits(fourth, [third])
