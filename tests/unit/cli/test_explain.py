import json
import re
import shlex
import subprocess
import sys

import pytest

from apex_build.cli import _parse, main
from apex_build.diagnose import explain_text
from support import logs, troubleshooting


def test_a_pasted_log_gives_json_and_status_1():
    done = subprocess.run(
        [sys.executable, "-m", "apex_build", "explain", "--json"],
        input=logs.MISSING_HEADER.encode("utf-16"),
        capture_output=True,
    )
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 1
    assert finding["id"] == "cuda-headers-missing"
    assert set(finding) == {"id", "cause", "evidence", "fix"}


def test_no_finding_is_status_0_and_keeps_the_notes(tmp_path, capsys):
    (tmp_path / "log").write_text("Given no hashes to check 3 links\n")
    assert main(["explain", str(tmp_path / "log")]) == 0
    out = capsys.readouterr().out
    assert "harmless" in out
    assert "No known cause" in out


@pytest.mark.parametrize("name", ["absent", "."])
def test_what_cannot_be_read_is_status_2(tmp_path, capsys, name):
    assert main(["explain", str(tmp_path / name)]) == 2
    assert "Cannot read" in capsys.readouterr().err


def test_a_closed_standard_input_is_status_2(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    assert main(["explain"]) == 2
    assert "Standard input is closed" in capsys.readouterr().err


def test_every_suggested_command_is_one_that_apex_build_takes():
    fixes = [each.fix for log, _ in troubleshooting.examples() for each in explain_text(log)]
    commands = {line for fix in fixes for line in re.findall(r"(?m)^  apex-build (.*)", fix)}
    assert len(commands) > 10
    for command in commands:
        assert _parse(shlex.split(command)).run
