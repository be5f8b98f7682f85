import pytest

from apex_build.builder.engines.fast.run.forecast import Timing, seconds_left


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
    timings = ([Timing(*pair) for pair in pairs] for pairs in (finished, unfinished))
    assert seconds_left(*timings, parallel=2) == expected
