"""A package that uses every name that the rules repair, and one that uses what they cannot."""

import re
import shutil
from pathlib import Path

import pytest

from apex_build.packages.patching import patch
from apex_build.patches import cuda_removed, legacy_macros, thc_stand_ins
from support.rules import read_tree
from support.trees import answers, edit

OPTIONS = ("--package", "old", "--arch", "9.0")


@pytest.fixture
def old_code(tmp_path):
    return shutil.copytree(Path(__file__).with_name("old_code"), tmp_path / "old")


def test_it_uses_all_of_the_rules_tables_and_is_repaired_in_one_run(old_code):
    code = b"".join(read_tree(old_code).values()).decode()
    macros = [head.split("(")[0] for head in (*legacy_macros.MACROS, *cuda_removed.MACROS)]
    headers = [*legacy_macros.HEADERS, *cuda_removed.HEADERS]
    functions = [names for names, _ in thc_stand_ins.STAND_INS.values()]
    assert [each for each in (*macros, *headers, *functions) if not re.search(each, code)] == []
    assert [result for result in patch(old_code).results if result.unmatched] == []
    assert not patch(old_code).changed


@pytest.mark.exhaustive
def test_it_builds_and_computes_what_it_did(user, old_code, tmp_path):
    run = user.build(old_code, *OPTIONS).succeeded()
    assert answers(run, tmp_path / "wheel", "old") == ["0"]


def test_what_no_rule_repairs_stops_the_build_before_it_compiles(user, old_code):
    edit(old_code / "state.cuh", "extern THCState* state;", "texture<float, 2> image;")
    run = user.build(old_code, *OPTIONS).refused("removed-api", 3)
    assert re.match(r"state\.cuh:\d+ uses texture", run.json["error"]["cause"])
    assert "Compiling" not in run.stderr
