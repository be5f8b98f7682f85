"""Help, mistyped commands, completion, and the list of extensions."""

import re
import subprocess

import pytest

from apex_build import cli
from support.builds import commit
from support.terminal import on_terminal, uncoloured
from support.trees import edit


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            cli._parse([*words])
        assert not stopped.value.code
        return capsys.readouterr().out

    return run


def test_help_opens_with_what_most_people_need(help_of, monkeypatch):
    monkeypatch.setitem(cli.COMMANDS, "install", "install it")
    text = help_of("--help")
    assert text == help_of("help") == help_of("-h")
    names = re.findall(r"(?m)^  (\w+)  ", text)
    assert names[:5] == ["install", "build", "init", "doctor", "explain"]
    assert sorted(names) == sorted(cli.COMMANDS.keys() - {"backend"})
    first_screen = "\n".join(text.splitlines()[:23])
    assert all(flag in first_screen for flag in ("--install", "--for", "--ref"))
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", sorted(cli.COMMANDS.keys() - {"help"}))
def test_each_commands_help_fits_and_ends_with_the_common_options(help_of, command):
    text = help_of("help", command)
    assert text == help_of(command, "--help")
    assert text.startswith(f"usage: apex-build {command} [OPTIONS]")
    assert max(map(len, text.splitlines())) <= 80 and not re.search(r"(?m)\w-$", text)
    assert re.findall(r"(?m)^(\w.*):$", text)[-1] == "with every command"


def test_help_has_colour_only_on_a_terminal(user):
    coloured = on_terminal(user.command("help"), user.env).succeeded().stderr
    assert coloured != uncoloured(coloured) == user.run("help", env={"COLUMNS": 80}).stdout


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("upgrade", "`apex-build --install`"),
        ("clean", "`apex-build cache prune`"),
        ("docter", "`apex-build doctor`"),
        ("help biuld", "`apex-build build`"),
        ("--instal", "Did you mean --install?"),
        ("cache prune --max-sise=1G", "Did you mean --max-size?"),
        ("../apex", "`apex-build build`"),
        ("--ext cpp_ext cuda_ext", "unrecognized arguments: cuda_ext"),
    ],
)
def test_a_mistyped_word_gets_the_nearest(capsys, typed, meant):
    assert cli.main(typed.split()) == 2
    assert meant in capsys.readouterr().err


def test_bash_completes_commands_options_values_and_files(user, tmp_path):
    script = user.run("completion", "bash").succeeded().stdout
    (tmp_path / "fix.diff").touch()
    expected = {
        "doc": "doctor",
        "--dry": "--dry-run",
        "cache pr": "prune",
        "build --engine r": "reference",
        "build --patch fi": "fix.diff",
        "help expl": "explain",
    }
    for line in expected:
        script += f"COMP_WORDS=(apex-build {line}); COMP_CWORD={len(line.split())}\n"
        script += '_shtab_apex_build; echo "${COMPREPLY[@]}"\n'
    done = subprocess.run(["bash"], input=script, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [*expected.values()]


def test_a_revisions_extensions_are_listed(user, tree):
    commit(tree, "v1")
    edit(tree / "setup.py", "--xentropy", "--mine")
    user.variables["APEX_BUILD_PYTHON"] = ""
    run = user.run("extensions", "--source", tree, "--ref", "v1", "--json").succeeded()
    found = {each.pop("name"): each for each in run.json["extensions"]}
    assert found["xentropy"] == {"default": False, "modules": ["xentropy_cuda"]}
    assert found["cuda_ext"]["default"] and "amp_C" in found["cuda_ext"]["modules"]
    text = user.run("extensions", "--source", tree, "--torch", "2.6").succeeded().stdout
    assert re.search(r"(?m)^cpp_ext \(default\) +apex_C$", text)
    assert "\nmine" in text and "\nxentropy" not in text
