"""Colour and line breaks on a terminal, and neither anywhere else."""

import io
import json
import subprocess

import pytest

from apex_build.cli.outcome import render_finding, table
from apex_build.cli.terminal import wrap, write
from apex_build.core.errors import Finding
from support.terminal import on_terminal, uncoloured

WORDS = "some plain words " * 3


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")

    def lines(text, indent=""):
        write(terminal := Terminal(), text, indent)
        return terminal.getvalue().splitlines()

    return lines


def test_an_error_stands_out_unless_it_is_piped_or_no_color_is_set(user):
    command = user.command("upgrade")
    coloured, piped = on_terminal(command, user.env).stderr, user.run("upgrade").stderr
    assert "31merror:" in coloured and "36m`apex-build --install`" in coloured
    assert uncoloured(coloured) == piped == on_terminal(command, user.env, NO_COLOR="1").stderr


def test_json_is_plain_on_a_terminal_and_so_is_a_pipe_beside_one(user):
    assert json.loads(on_terminal(user.command("patch", "--list", "--json"), user.env).stderr)
    command = user.command("patch", "--list")
    piped = on_terminal(command, user.env, stdout=subprocess.PIPE).stdout
    fitted = uncoloured(on_terminal(command, user.env).stderr)
    assert max(map(len, piped.splitlines())) > 80 >= max(map(len, fitted.splitlines()))
    assert piped.split() == fitted.split()


@pytest.mark.parametrize(
    "copied",
    [
        "/a/long-folder" * 9,
        "/home/ada/My Big Project/dist/a.whl",
        r"C:\Program Files\NVIDIA Corporation\nvcc.exe",
        "https://example.org/a-b/c-d?e=f",
        "`apex-build cache prune --max-size 20G`",
        "--ref 25.04",
        "apex-build --arch A100 --for . --install",
        '"torch == 2.6.0"',
    ],
)
def test_what_is_copied_is_never_broken(copied):
    for width in range(30, 110):
        lines = wrap(f"{WORDS}run: {copied}. And {WORDS}", width)
        assert any(copied in line for line in lines), lines
        assert all(len(line) <= width for line in lines if copied not in line)


def test_a_findings_prose_is_wrapped_and_its_evidence_and_commands_are_not(shown):
    command, evidence = f"python -m tool {WORDS * 2}--for .", WORDS * 2 + "end."
    finding = Finding("id", f"{WORDS * 2}end.", f"{WORDS * 2}then:\n  {command}", (evidence,))
    assert shown(f"error: {render_finding(finding)}") == [
        "error: some plain words some plain words some plain words some plain words some",
        "       plain words some plain words end. [id]",
        f"  | {evidence}",
        "  fix: some plain words some plain words some plain words some plain words some",
        "       plain words some plain words then:",
        f"         {command}",
    ]


def test_a_note_keeps_its_indent(shown):
    lines = shown(WORDS * 3, "    ")
    assert len(lines) > 1 and all(line.startswith("    ") and len(line) <= 80 for line in lines)


def test_a_tables_last_column_wraps_within_itself_if_it_has_room(shown):
    _, first, second = shown(table(("NAME", "TEXT"), [("a", WORDS * 2)]))
    assert first.startswith("a     some") and second.startswith("      plain")
    crowded = shown(table(("NAME", "MORE", "TEXT"), [("a" * 40, "b" * 30, WORDS)]))
    assert max(map(len, crowded)) <= 80 and crowded[-1].startswith("    plain")
