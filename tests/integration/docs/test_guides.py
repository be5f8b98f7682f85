"""Follows each guide from top to bottom, with the sample tree in place of NVIDIA's apex."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from apex_build import cli
from support import manual
from support.builds import UPSTREAM, Environment, commit, redirect
from support.runs import User
from support.slurm import Node, slurm_cluster
from support.toolchains import script, write
from support.trees import light_tree
from support.widget import publish, widget_tree

# These need Docker, an index of torches, or another install of the tool or of its tests.
NOT_RUN = ("docker ", "uv ", "pipx ", "./run-tests")
FILES = {
    "my-project/train.py": "import apex.optimizers\nimport apex.contrib.xentropy\n",
    "my-project/requirements.txt": "torch==2.16.0\n",
    "matrix.toml": '[matrix]\narch = ["8.0", "9.0"]\n',
    "build.log": "csrc/roi.cu:5:10: fatal error: THC/THC.h: No such file or directory\n",
}
each_guide = pytest.mark.parametrize("page", manual.GUIDES, ids=manual.name_of)


@dataclass
class Reader:
    """Has, in `folder`, all that the guides speak of."""

    folder: Path
    env: dict

    @classmethod
    def make(cls, folder, **variables):
        commit(light_tree(folder / "upstream"), "25.04")
        for name, text in FILES.items():
            write(folder / name, text)
        commit(widget_tree(folder / "Deformable-DETR/models/ops").parents[1])
        variables |= redirect(UPSTREAM, (folder / "upstream").as_uri())
        return cls(folder, User(folder, variables).env)

    def steps(self, page):
        """Yield each command with its folder, its variables and the status that the page gives."""
        folder, here = self.folder, self.folder
        index = publish(folder / "index", widget_tree(folder / "fine_widget-1.2"))
        stand_ins = {
            "~/": f"{folder}/",
            "/shared/": f"{folder}/shared/",
            "s3://": f"{folder}/s3/",
            "https://github.com/fundamentalvision": folder.as_uri(),
            "causal-conv1d": "fine-widget",
            "flash-attn": "fine-widget",
            "-g ml-team": f"-g {os.getgid()}",
            "--shards 20 --mem 16G": "--shards 2",
        }
        for command in manual.commands(page):
            for real, ours in stand_ins.items():
                command = command.replace(real, ours)
            if command.startswith("cd "):
                here = here / command.removeprefix("cd ")
            elif not command.startswith(NOT_RUN):
                status = int("".join(re.findall(r"# exit status (\d)", command)) or 0)
                yield command, here, self.env | (index if "fine-widget" in command else {}), status


def dry(command):
    """Return arguments that need no torch, pip, compiling or Slurm, or None if there are none."""
    if "fine-widget" in command or "prune --all" in command:  # that would empty the shared home
        return None
    command = command.replace("--partition gpu", "--arch A100").replace(" --cache-only", "")
    command = re.sub(r" --executor slurm.*", "", command)
    match words := manual.arguments(command):
        case None | ["doctor" | "download" | "verify" | "--version", *_]:
            return None
        case ["init" | "extensions" | "explain" | "cache", *_]:
            return words
    return words if "--emit" in words else [*words, "--dry-run"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Shared, so that the toolkit's trial is made once."""
    return tmp_path_factory.mktemp("home")


@each_guide
def test_its_commands_pass_as_dry_runs(page, home, tmp_path, monkeypatch, capsys):
    reader = Reader.make(tmp_path, APEX_BUILD_HOME=home)
    steps = [step for step in reader.steps(page) if dry(step[0])]
    assert steps
    for command, folder, env, status in steps:
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            for name in os.environ.keys() - env.keys():
                patch.delenv(name)
            for name, value in env.items():
                patch.setenv(name, value)
            assert cli.main(dry(command)) == status, (command, capsys.readouterr().err)


@pytest.mark.exhaustive
@each_guide
def test_its_commands_pass_as_written(page, tmp_path):
    target = Environment.make(tmp_path / "venv")
    tool = f'exec {shlex.quote(sys.executable)} -m apex_build "$@"'
    programs = script(target.python.with_name("apex-build"), tool).parent
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    reader = Reader.make(tmp_path, PATH=path, VIRTUAL_ENV=target.folder, APEX_BUILD_PYTHON="")
    needs_slurm = page.name == "cluster.md"
    with slurm_cluster(declared=[Node("gpu", "gpu:a100:8")]) if needs_slurm else nullcontext() as c:
        for command, folder, env, status in reader.steps(page):
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=folder,
                env=env | (c.env if c else {}),
                capture_output=True,
                text=True,
            )
            assert done.returncode == status, (command, done.stdout + done.stderr)
