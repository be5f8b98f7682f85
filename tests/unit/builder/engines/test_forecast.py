import pytest

from apex_build.builder.costs import Cost
from apex_build.builder.engines.fast.run.forecast import Forecast, Timing


@pytest.mark.parametrize(
    ("finished", "unfinished", "expected"),
    [
        pytest.param([], [(40, 0)] * 4, 80, id="shared among the cores"),
        pytest.param([], [(100, 0), (10, 0)], 100, id="the longest decides"),
        pytest.param([(20, 60)], [(10, 0)], 30, id="a slow machine"),
        pytest.param([(20, 10)], [(60, 10)], 42.5, id="one quick unit proves little"),
        pytest.param([(5, 70, "cicc")], [(100, 0, "ptxas")], 100, id="another phase's pace"),
        pytest.param([], [(20, 80)], 20, id="overdue"),
        pytest.param([(20, 20)], [], None, id="done"),
    ],
)
def test_the_time_left(finished, unfinished, expected):
    forecast = Forecast({})
    for each in finished:
        forecast.compiled(Timing(*each))
    assert forecast.seconds_left([Timing(*each) for each in unfinished], parallel=2) == expected


def after_a_build(**seconds):
    return Forecast({step: Cost(each, 0, "cuda_ext", True) for step, each in seconds.items()})


def test_an_earlier_builds_times_replace_the_guesses_and_follow_this_machine():
    forecast = after_a_build(a=100, b=300)
    a, b = Timing(10, 0, "cicc", "a"), Timing(10, 0, "ptxas", "b")
    assert forecast.seconds_left([a, b], parallel=1) == 400
    forecast.compiled(a._replace(spent=50))
    assert forecast.seconds_left([b], parallel=1) == 150


def test_a_resumed_build_takes_its_pace_from_the_restored_steps():
    forecast = after_a_build(a=100)
    forecast.restored(Timing(10, 0, "cicc", "a"))
    forecast.restored(Timing(10, 0, "cicc", "never measured"))
    assert forecast.seconds_left([Timing(20, 0, "cicc", "b")], parallel=1) == 200
