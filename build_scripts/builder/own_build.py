"""Runs the package's own build in the target's Python, and answers when it stops to ask.

The other side is resources/scripts/setup_driver.py. The build stops once its requirements are
known, and again when the first module is due. Left to compile by itself, it is the reference
engine: slow, but by definition what its authors intend.
"""

import fnmatch
import json
import math
import os
import re
import shlex
import signal
import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from packaging.version import Version

from apex_build.builder.engines.compile_errors import compile_error, was_killed
from apex_build.builder.engines.toolchain_errors import toolchain_error
from apex_build.builder.recipe import Module, Recipe, module_of
from apex_build.builder.workspace import FIXED_TIME, Workspace
from apex_build.core import process
from apex_build.core.errors import Finding, ToolError
from apex_build.core.events import Caution, Note, Progress, notify
from apex_build.core.files import atomic_write
from apex_build.core.secrets import hide
from apex_build.core.toolchain import COMPILER_VARIABLES, SETUP_ARGUMENTS, Toolchain
from apex_build.toolchain.python.interpreter import script_command

_ASKING = "(waiting for apex-build)"
# ninja echoes a command when it has finished; torch before 1.5 echoes it without ninja's counter.
_COMPILE = re.compile(r"(\[\d+/\d+\] |\S*(\+\+|nvcc)\S* ).* [-/]c ")
# A setup.py is not given these, even if it asks: they are for options or --env to set.
_WITHHELD = re.compile(
    rf"{COMPILER_VARIABLES.pattern}|APEX_BUILD_\w+|FORCE_CUDA|CUDA_(HOME|PATH)|CC|CXX|PWD"
)
# It is given these, but they differ between users and machines, and so are no condition of a wheel.
_OF_THE_MACHINE = re.compile(
    r"(CONDA|SLURM|XDG|LC|SSH|GITHUB|RUNNER|PIP|UV)_\S*|CI|HOSTNAME|LANG|SHELL|TERM|COLUMNS"
    r"|\w*(THREADS|JOBS|PARALLEL_LEVEL|VERBOSE)|(?i:\w+_proxy)"
)
_CORRECT_IT = "Correct it with --patch FILE, or give it what it asks for: --env or --setup-arg."
_KERNEL_INSTANCE = re.compile(rb"template\s+__global__")


class NothingCompiledError(Exception):
    """The build has ended without coming to compile: it meant to download a ready wheel."""


@dataclass(frozen=True)
class Setup:
    """How to run a package's own build."""

    backend: str  # as in pyproject.toml
    backend_path: tuple[str, ...]
    flags: dict[str, str]  # the argument of setup.py that switches each extension on
    extension: str  # the one that gets the modules which no flag switches on
    shows_gpu: bool  # setup.py sees one GPU, of the newest architecture
    parallel_variable: str  # tells setup.py how many modules to build at once
    option_variables: tuple[str, ...]  # those that apex-build has turned into options
    plain_bdist_wheel: bool = False  # setuptools' command replaces the package's own


@dataclass
class OwnBuild:
    """Call `requirements`, `recipe` and `finish` in this order. Leaving the block ends it."""

    workspace: Workspace
    setup: Setup
    jobs: int
    compiled: int = 0  # files, by torch
    changed: list[Module] = field(default_factory=list)  # since `recipe` described them
    variables_read: set[str] = field(default_factory=set)  # names, or patterns of them
    exported: set[str] = field(default_factory=set)  # those of them that are set
    _trials: dict[str, Any] = field(default_factory=dict)
    _output: list[str] = field(default_factory=list)  # since the last question
    _lines: "SimpleQueue[str | process.Completed | BaseException]" = field(
        default_factory=SimpleQueue
    )
    _group: process.Group = field(default_factory=process.Group)

    def __enter__(self) -> "OwnBuild":
        self.workspace.own.mkdir()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._group.end()
        self._thread.join()

    def requirements(self) -> list[str]:
        """Start setup.py, and return what its `setup_requires` names."""
        self._next_question()  # torch is imported, and nothing of the tree has been read
        arguments = shlex.split(self.workspace.env.get(SETUP_ARGUMENTS, ""))
        self._answer({"arguments": arguments, "nvcc_flags": _flags_for_old_code(self.workspace)})
        question = self._next_question()
        self._trials = question["trials"]
        return list(question["requirements"])

    def recipe(self) -> Recipe:
        """Let the build go on until it would compile, and return what it would."""
        self._answer()
        if not (question := self._next_question()):
            raise NothingCompiledError
        reasons = {name: t["reason"] for name, t in self._trials.items() if not t["modules"]}
        linking = (m["name"] for m in question["modules"] if m.get("device_link"))
        return Recipe(
            question["distribution"]["name"],
            tuple(question["distribution"]["requires"]),
            tuple(self._module(facts) for facts in question["modules"] if facts["sources"]),
            {name: self.workspace.relative(" ".join(why.split())) for name, why in reasons.items()},
            _unsupported_compiler(self.workspace.toolchain)
            or question["obstacle"]
            or next((f"{name} links its device code separately" for name in linking), None),
            question["may_generate_more"] and not self.setup.flags,
            question["is_opaque"],
        )

    def finish(self, recipe: Recipe, *, is_built: bool, left_out: Collection[str]) -> Path:
        """Let the build go on to its end, and return its wheel.

        It takes the Recipe's modules from the workspace if `is_built`, and else compiles them.
        """
        built = {m.name: self.workspace.built / m.file for m in recipe.modules if is_built}
        self._answer({"built": built, "left_out": [*left_out]})
        total, started = sum(len(m.sources) for m in recipe.modules), time.monotonic()

        def count(line: str) -> None:
            if _COMPILE.match(line):
                self.compiled += 1
                done = min(self.compiled, total)
                pace = (time.monotonic() - started) / done
                notify(Progress(done, total, seconds_left=pace * (total - done)))

        while question := self._next_question(count):
            if "changed" in question:
                self.changed.append(module := self._module(question["changed"]))
                notify(Note(f"torch compiles {module.name}, as setup.py has changed its inputs."))
                self._answer()
            else:
                self._answer({"jobs": self._fewer_jobs(question["jobs"] or self.jobs, recipe)})
        (wheel,) = self.workspace.own.glob("*.whl")
        return wheel

    def looked_for(self) -> set[str]:
        """Return the patterns of the paths in the tree that the build has looked for so far."""
        journal = self.workspace.own / "looked-for"
        return {*os.fsdecode(journal.read_bytes()).split("\0")[:-1]} if journal.exists() else set()

    @property
    def asked_gpu(self) -> bool:
        return (self.workspace.own / "asked-gpu").exists()

    def _exported(self, pattern: str) -> dict[str, str]:
        """Return the user's variables that setup.py asks for, and note what it has read."""
        if _WITHHELD.fullmatch(pattern) or pattern in self.setup.option_variables:
            return {}
        names = [
            name for name in fnmatch.filter(os.environ, pattern) if not _WITHHELD.fullmatch(name)
        ]
        if not (_OF_THE_MACHINE.fullmatch(pattern) or pattern in self.variables_read):
            self.variables_read.add(pattern)
            self.exported.update(names)
            for name in names:
                hide(name, os.environ[name])
                notify(Note(f"setup.py reads {name}, which is exported."))
        return {name: os.environ[name] for name in names}

    def _fewer_jobs(self, jobs: int, recipe: Recipe) -> int:
        """Return the jobs with which to try a failed module again, or raise its error."""
        output = "\n".join(self._output)
        if jobs == 1 or not was_killed(output):
            error = toolchain_error(output, recipe.modules, self.workspace, is_last_try=True)
            raise error or compile_error(output, self.workspace)
        cause = "A compiler was killed, likely for lack of memory."
        notify(Caution(f"{cause} Going on with {jobs // 2}."))
        return jobs // 2

    def _module(self, facts: dict[str, Any]) -> Module:
        owners = (name for name, trial in self._trials.items() if facts["name"] in trial["modules"])
        return module_of(facts, [self.setup.extension, *owners][-1], self.workspace)

    def _next_question(self, on_line: Callable[[str], None] = lambda line: None) -> Any:
        """Wait for the next question. Return None if the build has ended well."""
        self._output.clear()
        while isinstance(item := self._lines.get(), str):
            if item != _ASKING:
                self._output.append(item)
                on_line(item)
            elif "variable" in (
                question := json.loads((self.workspace.own / "question").read_bytes())
            ):
                self._answer(self._exported(question["variable"]))
            else:
                return question
        if isinstance(item, BaseException):
            raise item
        if item.ok:
            return None
        if (self.workspace.own / "wanted-wheel").exists() and not self.setup.plain_bdist_wheel:
            raise NothingCompiledError
        cause, fix = "The package's own build failed.", _CORRECT_IT
        if item.status < 0:
            cause = (
                f"Python died in torch or in the tree's setup.py: {signal.strsignal(-item.status)}."
            )
            fix = (
                f"See whether {self.workspace.interpreter.executable} can `import torch` by itself."
            )
        evidence = tuple(map(self.workspace.relative, item.tail(4)))
        raise ToolError(Finding("setup-failed", cause, fix, evidence), item.output)

    def _answer(self, answer: Mapping[str, Any] = {}) -> None:
        with atomic_write(self.workspace.own / "answer") as partial:
            partial.write_text(json.dumps(answer, default=os.fspath))

    def _run(self) -> None:
        workspace = self.workspace
        try:
            completed = process.run(
                script_command(workspace.interpreter.executable, "setup_driver", self._settings()),
                cwd=workspace.package,
                env={**workspace.env, **self._limits()},
                log=workspace.log,
                on_line=self._lines.put,
                group=self._group,
            )
            self._lines.put(completed)
        except BaseException as error:
            self._lines.put(error)

    def _limits(self) -> Mapping[str, str]:
        """Share out the jobs. Most modules have two files, so it pays to build several at once."""
        variable = self.setup.parallel_variable
        if not (
            variable and variable.encode() in (self.workspace.package / "setup.py").read_bytes()
        ):
            return dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(self.jobs))
        per_module = math.isqrt(self.jobs)
        return {"MAX_JOBS": str(per_module), variable: str(self.jobs // per_module)}

    def _settings(self) -> dict[str, Any]:
        workspace, cuda = self.workspace, self.workspace.toolchain.cuda
        newest = max((arch.capability for arch in workspace.archs), default=None)
        return {
            **vars(self.setup),
            "pretended_gpu": newest if self.setup.shows_gpu else None,
            "rehearse": not _unsupported_compiler(workspace.toolchain),
            "folder": workspace.own,
            "programs": workspace.root / "bin",
            "tree": workspace.tree,
            "fixed_time_ns": FIXED_TIME * 10**9,
            "links": {str(real): link for real, link in workspace.links.items()},
            "include_dirs": cuda.include_dirs if cuda else [],
            "library_dirs": cuda.library_dirs if cuda else [],
            "link_flags": workspace.toolchain.link_flags,
            "arch_flags": [flag for arch in workspace.archs for flag in arch.gencode_flags()],
        }


def _flags_for_old_code(workspace: Workspace) -> list[str]:
    """Let one file launch a template kernel that another instantiates, which CUDA 13 forbids."""
    cuda = workspace.toolchain.cuda
    if not cuda or Version(cuda.release).major < 13:
        return []
    files = (f for f in workspace.tree.rglob("*.[ch]*") if f.suffix in (".cu", ".cuh", ".h"))
    instantiates = any(_KERNEL_INSTANCE.search(f.read_bytes()) for f in files if f.is_file())
    return ["-static-global-template-stub=false"] * instantiates


def _unsupported_compiler(toolchain: Toolchain) -> str | None:
    if toolchain.cxx and toolchain.cxx.family == "msvc":
        return "the compiler is MSVC"
    if toolchain.cuda and Version(toolchain.cuda.release) < Version("10.2"):
        return "nvcc before 10.2 cannot list the headers that it reads while compiling"
    return None
