"""Builds that several test files share, since each takes seconds, and targets to use them on."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pip

from apex_build.toolchain.python.interpreter import find_interpreter
from support.runs import TARGET, Run, User, sample_copy
from support.toolchains import write
from support.trees import light_tree

AWKWARD = "a b$HOME é"
# Nothing that a test runs may reach NVIDIA's repository, which is the default source.
UPSTREAM = "https://github.com/NVIDIA/apex.git"


@dataclass(frozen=True)
class Built:
    user: User
    tree: Path
    run: Run

    def visitor(self, folder):
        """Somebody else, who reads the cache that this build filled and writes to their own."""
        shutil.copytree(self.user.home / "wheels", folder / "home/wheels")
        return User(folder)


@cache
def compiled(base):
    """The core extensions for 9.0, with every path that a user can choose awkwardly named."""
    folder = base / "compiled" / AWKWARD
    python = Environment.make(folder / "env").python
    user, tree = User(folder, {"APEX_BUILD_PYTHON": python}), light_tree(folder / "apex")
    return Built(user, tree, user.build(tree, "--arch", "9.0", "--jobs", 1).succeeded())


@cache
def python_only(base):
    folder = base / "python-only"
    user, tree = User(folder), light_tree(folder / "apex")
    return Built(user, tree, user.build(tree, "--ext", "none").succeeded())


@cache
def sample(base, engine):
    """The sample tree, compiled against torch's headers: its user, its folder and the run."""
    user, tree = User(base / engine / "user"), sample_copy(base / engine / "tree")
    options = ("--engine", engine) if engine != "fast" else ()
    return user, tree, user.build(tree, "--arch", "9.0", *options).succeeded()


@cache
def real_target():
    return find_interpreter(TARGET)


@dataclass(frozen=True)
class Environment:
    folder: Path

    @classmethod
    def bare(cls, folder):
        subprocess.run([TARGET, "-m", "venv", "--without-pip", folder], check=True)
        return cls(folder)

    @classmethod
    def make(cls, folder, *, with_pip=True):
        """A new environment that sees the real torch."""
        made = cls.bare(folder)
        if with_pip:
            (made.site / "pip").symlink_to(Path(pip.__file__).parent)
            write(made.site / f"pip-{pip.__version__}.dist-info/METADATA", "Name: pip\n")
        return made.seeing_torch()

    @classmethod
    def with_torch(cls, folder, version, cuda=None, hip=None):
        """Of a torch that cannot be installed here, the files that are read before a build."""
        made = cls.bare(folder)
        write(made.site / "torch/__init__.py", "from .version import __version__\n")
        facts = f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = {hip!r}\n"
        write(made.site / "torch/version.py", facts)
        return made

    def seeing_torch(self):
        borrowed = self.folder / "borrowed"
        borrowed.mkdir()
        for path in real_target().torch_dir.parent.iterdir():
            if not path.name.startswith(("pip", "apex")):
                (borrowed / path.name).symlink_to(path)
        write(self.site / "borrowed.pth", "../../../borrowed\n")
        return self

    @property
    def python(self):
        return self.folder / "bin/python"

    @property
    def site(self):
        return next(self.folder.glob("lib/python*/site-packages"))

    def evaluate(self, code):
        done = subprocess.run([self.python, "-c", code], capture_output=True, text=True, cwd="/")
        return Run(done.returncode, done.stdout.strip(), done.stderr)


def git(folder, *arguments):
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    command = ["git", *(word for s in settings for word in ("-c", s)), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(tree, tag=None):
    """Commit all that is in `tree`, which becomes a repository if it is none."""
    git(tree, "init", "-q", "-b", "main")
    git(tree, "add", "-A")
    git(tree, "commit", "-q", "--allow-empty", "-m", "A change")
    if tag:
        git(tree, "tag", tag)
    return git(tree, "rev-parse", "HEAD")


def redirect(url, to):
    """Variables by which git goes to `to` when it is asked for `url`."""
    key = f"url.{to}.insteadOf"
    return {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": url}


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def with_objects_of(user, folder):
    """Another user, elsewhere, who has the first one's objects and no wheels."""
    other = User(folder)
    shutil.copytree(user.home / "objects", other.home / "objects")
    return other


def phases_run(run):
    """The compilers' steps that a build has run, and not taken from a store."""
    log = Path(run.succeeded().json["log"]).read_text()
    return sorted(re.findall(r"(?m)^(C\+\+|nvcc|cicc|ptxas|cudafe\+\+|host) of .*: status", log))
