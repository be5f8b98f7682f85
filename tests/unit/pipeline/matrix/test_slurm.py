"""What a Slurm job asks for, and what is made of the files that it leaves."""

import json
from pathlib import Path

from apex_build.pipeline.matrix.cell import Cell
from apex_build.pipeline.matrix.sbatch import JobArray, Resources
from apex_build.pipeline.matrix.slurm import _job_result

CELL = Cell({"arch": "9.0"}, {})


def test_resources_become_sbatch_options():
    assert Resources().options() == []
    options = Resources("cpu", "17", "5G", 2).options()
    assert options == ["--partition=cpu", "--time=17", "--mem=5G", "--cpus-per-task=2"]


def test_a_job_that_found_its_wheel_cached(tmp_path):
    array = JobArray("7", 1, tmp_path)
    array.stdout(0).write_text(json.dumps({"wheel": "a.whl", "cache": "hit"}))
    result = _job_result(array, 0, "COMPLETED", CELL)
    assert (result.status, result.wheel) == ("cached", Path("a.whl"))


def test_a_job_that_ran_out_of_time(tmp_path):
    array = JobArray("7", 1, tmp_path)
    array.log(0).write_text("Compiling\n")
    error = _job_result(array, 0, "TIMEOUT", CELL).error
    assert error.cause == "Slurm's job 7_0 ended without a result: TIMEOUT."
    assert error.fix == f"Give a longer --time. Its log: {array.log(0)}"
    assert error.evidence == ("Compiling",)
