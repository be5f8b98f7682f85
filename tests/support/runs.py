"""Runs apex-build as a user does: as a program, with a home of its own."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from apex_build.core.tables import SAMPLE
from apex_build.toolchain.download.redistributables import MIRROR

TARGET = os.environ.get("APEX_BUILD_TEST_PYTHON", sys.executable)
_AMBIENT = ("APEX_", "CUDA_", "TORCH_CUDA", "SLURM_", "MAX_JOBS", "VIRTUAL_ENV", "CONDA_PREFIX")


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def wheel(self):
        return Path(self.json["wheel"])

    @property
    def checks(self):
        return {check["name"]: check["status"] for check in self.json["checks"]}

    def succeeded(self):
        assert self.status == 0, self.stderr
        return self

    def refused(self, id, status):
        """One named error with a next step, and no traceback."""
        assert (self.status, self.json["error"]["id"]) == (status, id), self.stderr
        assert self.json["error"]["fix"]
        assert "Traceback" not in self.stderr
        return self


@dataclass
class User:
    """Somebody with an empty cache, whose current folder is `folder`."""

    folder: Path
    variables: dict = field(default_factory=dict)

    @property
    def home(self):
        return Path(self.env["APEX_BUILD_HOME"])

    @property
    def env(self):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(_AMBIENT)}
        ours = {"APEX_BUILD_HOME": self.folder / "home", "APEX_BUILD_PYTHON": TARGET, "MAX_JOBS": 1}
        ours["APEX_BUILD_NO_CONFIG"] = 1
        ours[MIRROR] = os.environ.get(MIRROR, os.devnull)
        return {k: str(v) for k, v in {**kept, **ours, **self.variables}.items()}

    def command(self, *arguments):
        return [sys.executable, "-m", "apex_build", *map(str, arguments)]

    def run(self, *arguments, env=None, wrap=list):
        self.folder.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(
            wrap(self.command(*arguments)),
            cwd=self.folder,
            env={**self.env, **{k: str(v) for k, v in (env or {}).items()}},
            capture_output=True,
            text=True,
        )
        return Run(done.returncode, done.stdout, done.stderr)

    def build(self, source, *options, **settings):
        return self.run("--source", source, "--json", *options, **settings)


def sample_copy(folder):
    return Path(shutil.copytree(SAMPLE, folder, ignore=shutil.ignore_patterns("__pycache__")))
