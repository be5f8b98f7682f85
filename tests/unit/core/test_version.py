"""The tool says which commit it was installed from."""

import json
from importlib import metadata

import pytest

from apex_build import __version__, cli
from apex_build.core.version import installed_commit
from support.toolchains import write

COMMIT = "1a2b3c4d" * 5


@pytest.mark.parametrize(
    ("origin", "said"),
    [
        ({"vcs_info": {"vcs": "git", "commit_id": COMMIT}}, " (commit 1a2b3c4d)"),
        ({"dir_info": {}}, ""),
        (None, ""),
    ],
)
def test_version_gives_the_commit_of_a_copy_from_git(origin, said, tmp_path, monkeypatch, capsys):
    write(tmp_path / "apex_build-7.dist-info/METADATA", "Name: apex-build\nVersion: 7\n")
    if origin:
        write(tmp_path / "apex_build-7.dist-info/direct_url.json", json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"apex-build {__version__}{said}\n"


def test_a_copy_that_no_installer_knows_has_no_commit(monkeypatch):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    assert installed_commit() is None
