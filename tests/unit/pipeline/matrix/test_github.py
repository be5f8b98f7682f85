"""The job list, and how its keys reach a build through action.yml."""

import pytest
import yaml

from apex_build.core.errors import InputError
from apex_build.core.events import ignore
from apex_build.pipeline.matrix import github
from apex_build.pipeline.matrix.cell import KEYS, Cell, CellResult
from support.project import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ROOT / "examples/workflow.yml"


def test_only_uncached_cells_count_towards_githubs_limit():
    cells = [Cell({"ref": f"r{n}"}, {}) for n in range(257)]
    pending = [CellResult(cell, "pending") for cell in cells]
    outputs = github.job_list([CellResult(cells[0], "cached"), *pending[1:]], ignore)
    assert len(outputs["matrix"]["include"]) == 256
    with pytest.raises(InputError, match="at most 256"):
        github.job_list(pending, ignore)


def test_every_key_reaches_the_build_and_never_as_shell_code():
    passed = yaml.safe_load(WORKFLOW.read_text())["jobs"]["build"]["steps"][1]["with"]
    steps = ACTION["runs"]["steps"]
    for key in KEYS:
        assert passed[key] == f"${{{{ matrix.{key} }}}}"
        assert f"inputs.{key} " in steps[-1]["env"][f"APEX_BUILD_{key.upper().replace('-', '_')}"]
    assert not any("${{" in step.get("run", "") for step in steps)
