"""The job list, and how its keys reach a build through action.yml."""

from argparse import Namespace

import pytest
import yaml

from apex_build.cli.flags import option_values
from apex_build.core.errors import InputError
from apex_build.pipeline.matrix import github
from apex_build.pipeline.matrix.cell import KEYS, Cell, CellResult
from support.project import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ROOT / "examples/workflow.yml"


def test_only_uncached_cells_count_towards_githubs_limit():
    cells = [Cell({"ref": f"r{n}"}, {}) for n in range(257)]
    pending = [CellResult(cell, "pending") for cell in cells]
    outputs = github.job_list([CellResult(cells[0], "cached"), *pending[1:]])
    assert len(outputs["matrix"]["include"]) == 256
    with pytest.raises(InputError, match="at most 256"):
        github.job_list(pending)


def test_the_jobs_that_compile_kernels_come_first():
    pairs = [("3.11", "8.0"), ("3.12", "9.0"), ("3.11", "8.0;9.0"), ("3.12", "10.0")]
    cells = [Cell({"python": python, "arch": arch}, {}) for python, arch in pairs]
    outputs = github.job_list([CellResult(cell, "pending") for cell in cells])
    first, later = ([job["arch"] for job in outputs[key]["include"]] for key in ("first", "later"))
    assert (first, later) == (["8.0;9.0", "10.0"], ["8.0", "9.0"])


def job_of(**settings):
    return github.job_list([CellResult(Cell(settings, {}), "pending")])["matrix"]["include"][0]


@pytest.mark.parametrize(("key", "field"), [("patch", "patches"), ("cache", "cache")])
@pytest.mark.parametrize("values", [("fix,v2.diff",), ("a", 'é "b",\\', "[c],")])
def test_values_with_commas_reach_the_job_whole(monkeypatch, key, field, values):
    monkeypatch.setenv(KEYS[key].variable, job_of(**{key: values})[key])
    assert option_values(Namespace(), [field]) == {field: list(values)}


@pytest.mark.parametrize("text", ["a.diff,b.diff", "[1]", "[wip] a.diff,b\\", '"a"'])
def test_other_lists_stay_comma_separated(monkeypatch, text):
    values = text.split(",")
    assert job_of(patch=tuple(values), ext="a,b") == {"patch": text, "ext": "a,b"}
    monkeypatch.setenv("APEX_BUILD_PATCH", text)
    assert option_values(Namespace(), ["patches"]) == {"patches": values}


def test_every_key_reaches_the_build_and_never_as_shell_code():
    passed = yaml.safe_load(WORKFLOW.read_text())["jobs"]["build"]["steps"][1]["with"]
    steps = ACTION["runs"]["steps"]
    for key in KEYS:
        assert passed[key] == f"${{{{ matrix.cell.{key} }}}}"
        assert f"inputs.{key} " in steps[-1]["env"][f"APEX_BUILD_{key.upper().replace('-', '_')}"]
    assert not any("${{" in step.get("run", "") for step in steps)
