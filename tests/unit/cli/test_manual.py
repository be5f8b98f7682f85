"""docs/cli.md names every command, option and public name."""

import re

import pytest

import apex_build
from apex_build import cli
from apex_build.pipeline.options import OPTIONS
from support.project import ROOT

MANUAL = ROOT / "docs/cli.md"


@pytest.mark.parametrize("command", ["build", "download", "selftest", "verify", "patch"])
def test_the_manual_has_every_option(command, capsys):
    with pytest.raises(SystemExit):
        cli._parse([command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert "--json" in flags
    assert flags <= set(re.findall(r"--[a-z-]+", MANUAL.read_text()))


def test_the_manual_has_every_command_and_variable_and_no_others():
    text = MANUAL.read_text()
    assert set(re.findall(r"(?m)^\| `apex-build \[?(\w+)", text)) == set(cli.COMMANDS)
    options = {(option.flag, option.variable) for option in OPTIONS.values()}
    assert set(re.findall(r"(?m)^\| `(--[a-z-]+)[^`]*` \| `(APEX_\w+)`", text)) == options


@pytest.mark.parametrize("name", apex_build.__all__)
def test_every_public_name_loads_and_is_in_the_manual(name):
    assert getattr(getattr(apex_build, name), "__name__", "Event") == name
    assert re.search(rf"`{name}[`(]", MANUAL.read_text())


def test_every_event_type_is_public():
    assert {kind.__name__ for kind in apex_build.Event.__args__} <= set(apex_build.__all__)
