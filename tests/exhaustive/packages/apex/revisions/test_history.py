"""Checks resources/revisions.toml against the clone of apex that $APEX_BUILD_TEST_CLONE names."""

import os
import re
import subprocess
from datetime import datetime

import pytest

from apex_build.core.tables import table
from apex_build.packages.apex.extensions import offered_extensions
from apex_build.packages.apex.needed_extensions import extensions_for
from apex_build.packages.apex.revisions.history import candidates, modules, packages
from apex_build.project.needs import Import, Needs

CLONE = os.environ.get("APEX_BUILD_TEST_CLONE")
pytestmark = pytest.mark.skipif(not CLONE, reason="APEX_BUILD_TEST_CLONE names no clone of apex")


def git(*arguments):
    return subprocess.check_output(["git", "-C", CLONE, *arguments])


def test_commits_and_dates():
    for name, row in table("revisions")["commits"].items():
        ref = row["commit"] if name == "master" else name
        commit, date = git("log", "-1", "--format=%H %cI", ref).decode().split()
        assert row == {"commit": commit, "date": datetime.fromisoformat(date)}


@pytest.mark.parametrize("candidate", candidates(), ids=lambda candidate: candidate.name)
def test_what_each_candidate_has(candidate, tmp_path):
    archive = git("archive", candidate.commit, "setup.py", "apex")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    for name in [*modules(), *packages()]:
        selection = extensions_for(Needs((Import(name, "a.py", 1, optional=True),)), tmp_path)
        assert candidate.has(name) == (not selection.unmet_optional), name
    own = [module for module in modules().values() if candidate.has(module.name)]
    assert {module.ext for module in own} == set(offered_extensions(tmp_path))
    setup = (tmp_path / "setup.py").read_text()
    for module in own:
        before = re.split(rf"""(?:name\s*=|Extension\()\s*["']{module.name}["']""", setup)[0]
        assert re.findall(r"""(?m)^if .*?["']--(\w+)""", before)[-1] == module.ext
