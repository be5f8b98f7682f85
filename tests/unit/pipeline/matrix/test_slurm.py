"""What a Slurm job asks for, and what is made of the files that it leaves."""

import json
import subprocess
from argparse import Namespace
from pathlib import Path

from apex_build.cli.flags import option_values
from apex_build.pipeline.matrix.cell import Cell
from apex_build.pipeline.matrix.sbatch import JobArray, Resources, _script
from apex_build.pipeline.matrix.slurm import _job_result, _variables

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


def test_a_job_gets_its_options_in_variables_and_no_program_as_arguments(tmp_path, monkeypatch):
    settings = {"source": "https://me:s3cret@host/a", "env": ("T=s3cret, '$x'",), "jobs": 2}
    script = _script(["/usr/bin/env", "-0"], [{"A": "1"}, _variables(Cell(settings, {}))], tmp_path)
    subprocess.run(["sh"], input=script.encode(), env={"SLURM_ARRAY_TASK_ID": "1"}, check=True)
    for variable in (tmp_path / "1.out").read_text().split("\0"):
        if variable.startswith("APEX_BUILD_"):
            monkeypatch.setenv(*variable.split("=", 1))
    got = option_values(Namespace(), [*settings, "install"])
    assert got == settings | {"env": [*settings["env"]], "install": False}
    assert [line.split()[1] for line in script.splitlines() if "s3cret" in line] == ["export"]
