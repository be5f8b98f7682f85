"""Reads from `nvcc --dryrun` which programs nvcc would run, so that we can run them one by one.

https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/#the-cuda-compilation-trajectory
"""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

Command = tuple[str, ...]

HOST = ""  # in place of a virtual architecture
SOURCE = "unit.cu"
_KEPT = "APEX_BUILD_KEPT"
DRY_RUN = ("--dryrun", "--keep", f"--keep-dir={_KEPT}", "-c", SOURCE, "-o", f"{_KEPT}/unit.o")

_NAMES_A_FILE = re.compile(r"-o|--\w+_(file|path)_name")
_IMAGE = re.compile(rf"(--image3?=.*file=)({_KEPT}/.*)")
_ARCH_LIST = "-D__CUDA_ARCH_LIST__="


class UnknownNvccStepsError(Exception):
    """nvcc's steps or their outputs have an unknown form, so nvcc has to be called whole."""


@dataclass(frozen=True)
class Image:
    """A member of a fatbin: machine code, or else PTX."""

    option: str  # of fatbinary, up to the file's name
    virtual: str  # "compute_80"
    real: str = ""  # "sm_86"
    ptxas: Command = ()


@dataclass
class Phases:
    """nvcc's commands for one set of flags, without the files that they read and write."""

    env: dict[str, str] = field(default_factory=dict)
    preprocess: dict[str, Command] = field(default_factory=dict)  # by virtual architecture
    cicc: dict[str, Command] = field(default_factory=dict)
    cudafe: Command = ()
    fatbinary: Command = ()
    images: list[Image] = field(default_factory=list)
    compile: Command = ()
    stub_arch: str = ""  # whose launch stubs the host's code includes

    @property
    def host_side(self) -> tuple[Command, ...]:
        return self.preprocess[HOST], self.cudafe, self.compile


def read_phases(dry_run: str, respell: Callable[[str], str]) -> Phases:
    """Parse the output of nvcc with the options DRY_RUN. `respell` is applied to each word."""
    phases, commands = Phases(), []
    for line in re.findall(r"(?m)^#\$ (.*)", dry_run):
        if variable := re.fullmatch(r"(\w+)=(.*)", line):
            phases.env[variable[1]] = variable[2]
        elif re.search(r"[$`]", line := line.replace("$CICC_PATH", "CICC_PATH", 1)):
            raise UnknownNvccStepsError("a flag has something for the shell to expand")
        else:
            line = re.sub('^"?CICC_PATH/cicc"?', "cicc", line)
            commands.append([*map(respell, shlex.split(line))])
    if "CICC_PATH" in phases.env:
        phases.env["PATH"] = os.pathsep.join([phases.env["CICC_PATH"], phases.env.get("PATH", "")])
    try:
        _sort_commands(commands, phases)
    except (LookupError, ValueError):
        raise UnknownNvccStepsError("its steps are not connected in the known way") from None
    return phases


def _sort_commands(commands: Sequence[list[str]], phases: Phases) -> None:
    """Fill `phases`, by following each file from the command that writes it to its reader."""
    maker = {_value(c, "-o"): c for c in commands if "-o" in c}

    def made_input(command: list[str]) -> list[str]:
        (name,) = (word for word in command if maker.get(word, command) is not command)
        return maker[name]

    (cudafe,), (fatbinary,) = _runs_of("cudafe++", commands), _runs_of("fatbinary", commands)
    phases.cudafe, phases.compile = _bare(cudafe), _bare(maker[f"{_KEPT}/unit.o"])
    phases.preprocess[HOST] = _bare(made_input(cudafe))
    for cicc in _runs_of("cicc", commands):
        virtual = _value(cicc, "-arch")
        phases.cicc[virtual], phases.preprocess[virtual] = _bare(cicc), _bare(made_input(cicc))
        if _value(cicc, "--stub_file_name").endswith(f"/{_value(cudafe, '--stub_file_name')}"):
            phases.stub_arch = virtual
    phases.fatbinary = _bare(fatbinary)
    for image in filter(None, map(_IMAGE.fullmatch, fatbinary)):
        tool = maker[image[2]]
        if _runs_of("ptxas", [tool]):
            (real,) = (word.removeprefix("-arch=") for word in tool if word.startswith("-arch="))
            virtual = _value(made_input(tool), "-arch")
            phases.images.append(Image(image[1], virtual, real, _bare(tool)))
        else:
            phases.images.append(Image(image[1], _value(tool, "-arch")))
    known = 4 + 2 * len(phases.cicc) + sum(bool(image.real) for image in phases.images)
    if len(commands) != known or not (phases.images and phases.stub_arch):
        raise UnknownNvccStepsError("it has steps that are not known")


def _runs_of(program: str, commands: Sequence[list[str]]) -> list[list[str]]:
    return [command for command in commands if os.path.basename(command[0]) == program]


def _value(command: list[str], option: str) -> str:
    return command[command.index(option) + 1]


def _bare(command: list[str]) -> Command:
    """Remove a command's files, and the options that name them."""
    return tuple(
        word
        for before, word in zip(["", *command], command, strict=False)
        if not (_NAMES_A_FILE.fullmatch(word) or _NAMES_A_FILE.fullmatch(before))
        and word not in (SOURCE, "--gen_module_id_file")
        and _KEPT not in word
    )


def without_arch_list(command: Sequence[str]) -> Command:
    """Give __CUDA_ARCH_LIST__ a fixed value, so that the command serves any set of them."""
    return tuple(f"{_ARCH_LIST}0" if word.startswith(_ARCH_LIST) else word for word in command)


def arch_of(command: Sequence[str]) -> int:
    """Return the value of __CUDA_ARCH__ in a preprocessor's command, or 0 on the host."""
    match = re.search(r"-D__CUDA_ARCH__=(\d+)", " ".join(command))
    return int(match[1]) if match else 0
