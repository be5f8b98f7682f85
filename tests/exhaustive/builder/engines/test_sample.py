"""The sample tree's objects, with a second Python."""

import sys
from pathlib import Path

from support.builds import with_objects_of
from support.toolchains import downloads_home

OPTIONS = ("--arch", "9.0")


def test_another_python_compiles_only_the_bindings(fast, tmp_path, pytestconfig):
    user = with_objects_of(fast[0], tmp_path / "other")
    (downloads_home(pytestconfig) / "environments").mkdir(parents=True, exist_ok=True)
    (user.home / "environments").symlink_to(downloads_home(pytestconfig) / "environments")
    other = "3.12" if sys.version_info[:2] != (3, 12) else "3.11"
    run = user.build(fast[1], *OPTIONS, "--python", other, "--torch", fast[2].json["torch"])
    assert run.succeeded().json["compiled"] == 2
    assert "unit.cu" not in Path(run.json["log"]).read_text()
