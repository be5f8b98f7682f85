"""Finding a running build's progress under an installer, which hides all output."""

import os
import shlex
import sys

import pytest

from apex_build.cli.transcript import transcribed
from apex_build.core import home
from apex_build.core.errors import InputError
from apex_build.core.events import Note, Progress, notify
from support.events import listen
from support.terminal import on_terminal
from support.toolchains import write

HIDDEN_BUILD = """
import os, threading
from apex_build.cli import transcript
for number in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), number)
transcript._ANNOUNCED_AFTER_SECONDS = (0,)
with transcript.transcribed("apex"):
    for timer in (each for each in threading.enumerate() if isinstance(each, threading.Timer)):
        timer.join()
"""


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "my home"))
    return tmp_path / "my home/logs/installing-apex.log"


def test_the_terminal_gets_the_command_that_follows_the_log(log):
    shown = on_terminal([sys.executable, "-c", HIDDEN_BUILD]).succeeded().stderr
    assert shlex.split(shown.strip().splitlines()[-1]) == ["tail", "-f", str(log)]


def test_the_log_is_current_while_the_build_runs_and_ends_with_its_error(log):
    events = []
    listen(events.append)
    with transcribed("apex"):
        notify(Note("an earlier build"))
    with pytest.raises(InputError), transcribed("apex"):
        notify(Progress(3, 37, seconds_left=70))
        assert log.read_text().splitlines()[1:] == ["    3/37 files; about 1:10 left"]
        raise InputError("id", "It broke.", "Mend it.")
    assert log.read_text().endswith("error: It broke. [id]\n  fix: Mend it.\n")
    assert len(events) == len([*home.items(["logs"])]) == 2  # the installer and prune see both


def test_a_file_of_that_name_is_kept(log):
    write(log, "mine")
    with transcribed("apex"):
        pass
    assert log.read_text() == "mine"


def test_a_home_that_cannot_be_written_to_stops_nothing(monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", os.devnull)
    events = []
    listen(events.append)
    with transcribed("apex"):
        notify(Note("a hit"))
    assert events == [Note("a hit")]
