"""The build options: one table for the flags, their variables, the matrix keys and the API."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from packaging.version import Version

from apex_build.builder.engines import EngineName
from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.secrets import hide
from apex_build.core.shard import Shard, parse_shard
from apex_build.core.toolchain import SETUP_ARGUMENTS, CompilerOptions, ToolchainMode
from apex_build.packages.extensions import parse_extensions
from apex_build.packages.lookup import DEFAULT, package_named
from apex_build.packages.package import Choice, Package
from apex_build.source.git import parse_ref
from apex_build.source.requirement import with_ref_apart
from apex_build.toolchain.gpus import ArchOption, parse_arch_option
from apex_build.toolchain.python.torch_release import parse_torch_index, parse_torch_version

WHAT, TARGET, HOW, OUTPUT = (
    "what to build",
    "for which torch",
    "how to compile",
    "what to do with it",
)
# The wheel's record would be wrong if --env changed these.
_OPTION_FOR = {
    "TORCH_CUDA_ARCH_LIST": "--arch",
    "CUDA_HOME": "--cuda-home",
    "CC": "--cxx",
    "CXX": "--cxx",
    "MAX_JOBS": "--jobs",
    "PYTHONPATH": "--python",
}


@dataclass(frozen=True)
class Option:
    group: str  # its heading in --help
    usage: str  # the flag, then the name of its value if it takes one
    help: str
    parse: Callable[[str], Any] = str  # from the user's text to the typed value
    # list: `--ext a,b` or `--ext a --ext b` is one value. repeated: each flag gives a value.
    kind: Literal["text", "list", "repeated", "count", "switch"] = "text"
    choices: tuple[str, ...] = ()
    # A matrix file resolves these from its own folder, unless a location is a URL, or a program
    # is a bare name.
    refers_to: Literal["path", "location", "program"] | None = None
    in_matrix: bool = True

    @property
    def flag(self) -> str:
        return self.usage.split()[0]

    @property
    def key(self) -> str:
        """Its name in a matrix file."""
        return self.flag.removeprefix("--")

    @property
    def variable(self) -> str:
        return "APEX_BUILD_" + self.key.replace("-", "_").upper()

    def convert(self, value: Any) -> Any:
        """Return the typed form of a value from a flag, a variable, a matrix file or the API."""
        if self.choices and value not in self.choices:
            fix = f"Give {' or '.join(self.choices)}."
            raise InputError("usage", f"{self.flag} is {value!r}.", fix)
        is_single = isinstance(value, str | os.PathLike)
        match self.kind:
            case "count" if value < 1:
                raise InputError("usage", f"{self.flag} is {value}.", "Give 1 or more.")
            case "count" | "switch":
                return value
            case "repeated":
                return tuple(self.parse(os.fspath(v)) for v in ([value] if is_single else value))
            case "list" if not is_single:
                return self.parse(",".join(value) or "none")
        return self.parse(os.fspath(value))


def _switch(group: str, flag: str, help: str, *, in_matrix: bool = False) -> Option:
    return Option(group, flag, help, kind="switch", in_matrix=in_matrix)


def _parse_variable(text: str) -> str:
    """Return NAME=VALUE, and hide the value. No error quotes what may be a misplaced one."""
    if not (match := re.fullmatch(r"([A-Za-z_]\w*)(?:=([^\0]*))?", text, re.ASCII)):
        fix = "Give NAME=VALUE, or NAME to take the value from the environment."
        raise InputError("usage", "An --env does not start with a variable's name.", fix)
    name, value = match[1], os.environ.get(match[1]) if match[2] is None else match[2]
    if option := _OPTION_FOR.get(name):
        raise InputError("usage", f"--env cannot set {name}.", f"Use {option}.")
    if value is None:
        is_surely_name = name.isupper() and not re.search(r"[^_]{16}", name)
        cause = f"--env names {name if is_surely_name else 'a variable'}, which is not set."
        raise InputError("usage", cause, "Export it, or give --env NAME=VALUE.")
    hide(name, value)
    return f"{name}={value}"


# fmt: off
@dataclass(frozen=True)
class Request:
    """The parsed options of one build. None leaves the choice to apex-build."""

    arch: Annotated[ArchOption | None, Option(
        WHAT, "--arch auto|LIST", "GPUs to build for: auto, or such as 9.0, '8.0;9.0+PTX', A100",
        parse_arch_option, kind="list")] = None
    package: Annotated[Package, Option(
        WHAT, "--package NAME[==VERSION]", "build another CUDA extension in place of apex",
        package_named)] = DEFAULT
    source: Annotated[str | None, Option(
        WHAT, "--source X", "a folder, archive or git URL[@REF] (default: here, or NVIDIA's)",
        refers_to="location")] = None
    ref: Annotated[str | None, Option(
        WHAT, "--ref REF", "a tag, branch or commit (default: the newest that suits torch)",
        parse_ref)] = None
    ext: Annotated[tuple[str, ...] | None, Option(
        WHAT, "--ext LIST",
        "extensions, `all` or `none` (default: cpp_ext,cuda_ext); or apex's own flags",
        parse_extensions, kind="list")] = None
    project: Annotated[tuple[Path, ...], Option(
        WHAT, "--for PATH", "choose --ref and --ext by a project's imports and pins; repeatable",
        Path, kind="repeated", refers_to="path")] = ()
    patches: Annotated[tuple[Path, ...], Option(
        WHAT, "--patch FILE", "apply your own diff; repeatable",
        Path, kind="repeated", refers_to="path")] = ()
    env: Annotated[tuple[str, ...], Option(
        WHAT, "--env NAME[=VALUE]", "a variable for setup.py and the compilers; repeatable",
        _parse_variable, kind="repeated")] = ()
    setup_args: Annotated[tuple[str, ...], Option(
        WHAT, "--setup-arg ARG", "an argument for setup.py, as --setup-arg=--blas=mkl; repeatable",
        kind="repeated")] = ()

    python: Annotated[str | None, Option(
        TARGET, "--python PATH", "the interpreter or environment; with --torch, a version",
        refers_to="program")] = None
    torch: Annotated[Version | None, Option(
        TARGET, "--torch VERSION", "a torch that is not installed, such as 2.6.0+cu124",
        parse_torch_version)] = None
    torch_index: Annotated[str | None, Option(
        TARGET, "--torch-index URL", "the index that has that torch",
        parse_torch_index, refers_to="location")] = None
    partition: Annotated[str | None, Option(
        TARGET, "--partition NAME", "with --arch auto: the GPUs of this Slurm partition")] = None

    toolchain: Annotated[ToolchainMode, Option(
        HOW, "--toolchain", "may compilers be downloaded (default: auto)",
        choices=get_args(ToolchainMode))] = "auto"
    cuda_home: Annotated[Path | None, Option(
        HOW, "--cuda-home DIR", "use exactly this CUDA toolkit", Path, refers_to="path")] = None
    cxx: Annotated[str | None, Option(
        HOW, "--cxx PATH", "use exactly this C++ compiler", refers_to="program")] = None
    allow_cuda_minor_mismatch: Annotated[bool, _switch(
        HOW, "--allow-cuda-minor-mismatch", "take nvcc 12.x for a torch with CUDA 12.y",
        in_matrix=True)] = False
    engine: Annotated[EngineName | None, Option(
        HOW, "--engine", "reference is apex's own setup.py (default: fast)",
        choices=get_args(EngineName))] = None
    jobs: Annotated[int | None, Option(
        HOW, "--jobs N", "compilers at once (default: by cores and memory)", kind="count")] = None
    shard: Annotated[Shard | None, Option(
        HOW, "--shard I/N", "compile only this share into the cache, and make no wheel",
        parse_shard, in_matrix=False)] = None

    out: Annotated[Path, Option(
        OUTPUT, "--out DIR", "where the wheel goes (default: dist)",
        Path, refers_to="path")] = Path("dist")
    cache: Annotated[tuple[str, ...], Option(
        OUTPUT, "--cache DIR|URL", "a cache beside your own; repeatable",
        kind="repeated", refers_to="location")] = ()
    install: Annotated[bool, _switch(
        OUTPUT, "--install", "install the wheel, in place of any other apex")] = False
    rebuild: Annotated[bool, _switch(
        OUTPUT, "--rebuild", "make the wheel again although it is cached")] = False
    cache_only: Annotated[bool, _switch(OUTPUT, "--cache-only", "fail rather than build")] = False
    offline: Annotated[bool, _switch(OUTPUT, "--offline", "download nothing")] = False
    dry_run: Annotated[bool, _switch(OUTPUT, "--dry-run", "show the plan and stop")] = False

    if_offered: frozenset[str] = frozenset()  # no option: see Choice
# fmt: on

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Request":
        """Convert the user's values, given by field name. Raises InputError for a wrong one."""
        standing = os.environ.get(OPTIONS["torch_index"].variable)  # which waits for a --torch
        if values.get("torch_index") not in (None, "", standing) and not values.get("torch"):
            raise InputError("usage", "--torch-index needs --torch.", "Add --torch VERSION.")
        given = with_ref_apart(values).items()
        parsed = {name: OPTIONS[name].convert(v) for name, v in given if v is not None}
        if arguments := parsed.pop("setup_args", ()):
            variable = _parse_variable(f"{SETUP_ARGUMENTS}={shlex.join(arguments)}")
            parsed["env"] = (*parsed.get("env", ()), variable)
        return cls(**parsed)

    def with_variables(self, *, add_to_ext: bool = False) -> "Request":
        """Apply the package's own variables. --ext overrides them unless `add_to_ext`."""
        choice = self.package.with_variables(self.choice, add_to_ext=add_to_ext)
        request, variable = replace(self, **vars(choice)), self.package.parallel_variable
        value = os.environ.get(variable, "").strip()
        if not value or self.jobs or os.getenv("MAX_JOBS"):
            return request
        if not (value.isdecimal() and int(value)):
            notify(Caution(f"{variable} is ignored: it is not a number above 0."))
            return request
        notify(Note(f"{variable}={value} stands for --jobs {value}."))
        return replace(request, jobs=int(value))

    @property
    def choice(self) -> Choice:
        return Choice(**{f.name: getattr(self, f.name) for f in fields(Choice)})

    @property
    def variables(self) -> tuple[str, ...]:
        """The last --env of each name, sorted."""
        return tuple(sorted({each.partition("=")[0]: each for each in self.env}.values()))

    @property
    def compiler_options(self) -> CompilerOptions:
        return CompilerOptions(**{f.name: getattr(self, f.name) for f in fields(CompilerOptions)})

    @property
    def out_folder(self) -> Path:
        return Path(os.path.expanduser(self.out)).absolute()


# By field of Request, which is also the keyword of `apex_build.build`.
OPTIONS: dict[str, Option] = {
    field.name: option for field in fields(Request) for option in get_args(field.type)[1:]
}
