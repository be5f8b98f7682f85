"""A team's project that depends on the package of `init`, and its colleagues' installers."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

from apex_build.core.home import fill_once
from support.builds import commit, git, real_target
from support.runs import TARGET, Run, User
from support.toolchains import COMPILERS, Registry, downloads_home, path_without, write
from support.trees import light_tree

# Releases that no index has. Both are the real torch, so that neither is 3 GB to download.
OLD, NEW = "2.13.90", "2.13.91"
REPORT = """
import json, torch, apex._built_for, amp_C
print(json.dumps([amp_C.answer(), apex._built_for.BUILT_FOR, torch.__version__]))
"""


def index_of_torches(folder):
    """An index with a wheel for OLD and NEW, which links to the real torch under that version."""
    registry, real = Registry(folder / "index"), real_target().torch_dir
    for version in (OLD, NEW):
        site = folder / version
        (site / "torch").mkdir(parents=True)
        for path in real.parent.iterdir():
            if path != real and not path.name.startswith(("pip", "apex")) and "-" not in path.name:
                (site / path.name).symlink_to(path)
        for path in real.iterdir():
            if path.name not in ("version.py", "__pycache__"):
                (site / "torch" / path.name).symlink_to(path)
        release = str(real_target().target.torch_release)
        write(
            site / "torch/version.py", (real / "version.py").read_text().replace(release, version)
        )
        registry.add_wheel("torch", version, {"torch.pth": f"{site}\n"})
    return registry


def real_poetry(pytestconfig):
    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        command = [find_uv_bin(), "pip", "install", "--python", folder, "poetry>=2"]
        subprocess.run(command, check=True)

    return fill_once(downloads_home(pytestconfig) / "poetry", install) / "bin/poetry"


@dataclass
class Team:
    """Its members share an index and, to save time, an APEX_BUILD_HOME."""

    folder: Path
    registry: Registry

    def project(self, name, files, *options, arch="9.0", python=TARGET):
        """Commit a project with the lines that `init` prints first. Return a fresh clone of it."""
        project = self.folder / name
        light_tree(project / "vendor/apex")
        for file, text in files.items():
            write(project / file, text)
        run = User(project, {**self.variables, "APEX_BUILD_PYTHON": python}).run(
            "init", "--json", "--source", "vendor/apex", "--arch", arch, *options
        )
        first = run.succeeded().json["installers"][0]
        assert first["name"] == name.partition("-")[0]
        lines = first["lines"].rpartition("# beside the others")[2]
        with (project / first["file"]).open("a") as file:
            file.write(f"{lines}\n")
        commit(project)
        git(self.folder, "clone", "-q", project, clone := self.folder / "else where" / name)
        shutil.rmtree(project)
        return Clone(clone, self)

    @property
    def variables(self):
        return {
            "APEX_BUILD_HOME": self.folder / "home",
            "PIP_EXTRA_INDEX_URL": self.registry.index,
            "UV_CACHE_DIR": self.folder / "uv-cache",
            "UV_PYTHON_DOWNLOADS": "never",
            "POETRY_CACHE_DIR": self.folder / "poetry-cache",
            "POETRY_VIRTUALENVS_IN_PROJECT": "1",
            "POETRY_KEYRING_ENABLED": "0",
        }


@dataclass
class Clone:
    folder: Path
    team: Team

    @property
    def python(self):
        return self.folder / ".venv/bin/python"

    def run(self, *command, compilers=True, **variables):
        env = User(self.folder, self.team.variables).env
        # No environment with torch is active, and the tool is not on the path.
        env["PATH"] = os.pathsep.join(
            p for p in os.get_exec_path() if not (Path(p) / "pytest").exists()
        )
        env.pop("PYTHONPATH", None)
        if not compilers:
            bare = self.folder.with_name(f"{self.folder.name}-bin")
            env["PATH"] = str(bare) if bare.exists() else path_without(f"{COMPILERS}|nvcc", bare)
            env["APEX_BUILD_TOOLCHAIN"] = "system"
        env |= {name: str(value) for name, value in variables.items()}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        return Run(done.returncode, done.stdout, done.stdout + done.stderr)

    def create_environment(self, python=sys.executable):
        self.uv("venv", "--clear", "--no-project", "--python", python).succeeded()

    def pip(self, *arguments, **settings):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        return self.run(*pip, *arguments, **settings)

    def uv(self, *arguments, **settings):
        return self.run(find_uv_bin(), *arguments, **settings)

    def change_torch(self, file):
        (self.folder / file).write_text((self.folder / file).read_text().replace(OLD, NEW))

    def has_apex_for(self, version):
        report = json.loads(self.run(self.python, "-c", REPORT).succeeded().stdout)
        return report == [2, f"{version}+cu132", f"{version}+cu132"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    registry = index_of_torches(folder)
    yield Team(folder, registry)
    registry.close()
