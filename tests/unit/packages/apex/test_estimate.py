"""A dry run's rough time."""

from statistics import mean

import pytest

from apex_build.core.text import roughly
from apex_build.packages.apex.estimate import estimate_seconds
from support.project import ROOT

CORE = ("cpp_ext", "cuda_ext")


@pytest.mark.parametrize(("engine", "row"), [("reference", "reference engine"), (None, "**cold**")])
def test_it_is_near_the_builds_that_the_docs_measure(engine, row):
    lines = (ROOT / "docs/reference/performance.md").read_text().splitlines()
    (cell,) = (line.split("|")[2] for line in lines if line.startswith(f"| {row}"))
    measured = mean(int(seconds.replace(",", "")) for seconds in cell.split("and"))
    assert estimate_seconds(CORE, 1, engine, 2) == pytest.approx(measured, rel=0.2)


def test_architectures_cost_only_kernels_and_jobs_help_only_so_far():
    assert estimate_seconds(CORE, 6, None, 2) > 2 * estimate_seconds(CORE, 1, None, 2)
    assert estimate_seconds(["cpp_ext"], 6, None, 2) == estimate_seconds(["cpp_ext"], 1, None, 2)
    one, four, many, more = (estimate_seconds(CORE, 1, None, jobs) for jobs in (1, 4, 64, 128))
    assert one > four > many == more > estimate_seconds([], 0, None, 1) > 0


def test_it_is_rounded_to_what_it_can_tell():
    said = [roughly(seconds).removeprefix("roughly ") for seconds in (12, 70, 190, 1982, 11000)]
    assert said == ["10 seconds", "a minute", "3 minutes", "35 minutes", "3 hours"]
