"""Rules of the source's layout that import-linter cannot check."""

import re

import pytest

from support.project import ROOT

SOURCE = ROOT / "build_scripts"
APEX = re.compile(r"(?i)(?<![a-z])apex(?![-_]?build)")


@pytest.mark.parametrize("layer", ["builder", "project", "source", "toolchain", "cache", "core"])
def test_no_layer_below_apex_names_it(layer):
    files = [path for path in (SOURCE / layer).rglob("*") if path.suffix in (".py", ".html")]
    assert files
    assert [str(path) for path in files if APEX.search(path.read_text())] == []
