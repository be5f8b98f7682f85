"""The options that `build`, `download` and `selftest` share."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from apex_build.core.errors import InputError
from apex_build.core.request import EngineName, Request, ToolchainMode

_SWITCH = {"action": "store_true"}
_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


@dataclass(frozen=True)
class Option:
    flag: str
    help: str
    settings: dict[str, Any]

    @property
    def variable(self) -> str:
        return "APEX_BUILD_" + self.flag.removeprefix("--").replace("-", "_").upper()

    @property
    def field(self) -> str:
        return str(self.settings.get("dest", self.flag.removeprefix("--").replace("-", "_")))


def _option(flag: str, metavar: str, help: str, **settings: Any) -> Option:
    return Option(flag, help, {"metavar": metavar, **settings})


GROUPS = {
    "what to build": (
        _option(
            "--arch", "auto|LIST", "GPUs to build for: auto, or such as 9.0, '8.0;9.0+PTX', A100"
        ),
        _option(
            "--source", "X", "a folder, git URL or archive (default: this folder, or NVIDIA's)"
        ),
        _option("--ref", "REF", "a tag, branch or commit (default: the newest that suits torch)"),
        _option("--ext", "LIST", "extensions, `all` or `none` (default: cpp_ext,cuda_ext)"),
        _option(
            "--for",
            "PATH",
            "choose --ref and --ext by a project's imports",
            dest="project",
            type=Path,
        ),
        _option(
            "--patch",
            "FILE",
            "apply your own diff; repeatable",
            dest="patch_files",
            type=Path,
            action="append",
        ),
    ),
    "for which torch": (
        _option("--python", "PATH", "the interpreter or environment; with --torch, a version"),
        _option("--torch", "VERSION", "a torch that is not installed, such as 2.6.0+cu124"),
        _option("--torch-index", "URL", "the index that has that torch"),
        _option("--partition", "NAME", "with --arch auto: the GPUs of this Slurm partition"),
    ),
    "how to compile": (
        Option(
            "--toolchain",
            "may compilers be downloaded (default: auto)",
            {"choices": get_args(ToolchainMode)},
        ),
        _option("--cuda-home", "DIR", "use exactly this CUDA toolkit", type=Path),
        _option("--cxx", "PATH", "use exactly this C++ compiler"),
        Option("--allow-cuda-minor-mismatch", "take nvcc 12.x for a torch with CUDA 12.y", _SWITCH),
        Option(
            "--engine",
            "reference is apex's own setup.py (default: fast)",
            {"choices": get_args(EngineName)},
        ),
        _option("--jobs", "N", "compilers at once (default: by cores and memory)", type=int),
    ),
    "what to do with it": (
        _option("--out", "DIR", "where the wheel goes (default: dist)", type=Path),
        _option("--cache", "DIR|URL", "a wheel cache; repeatable", dest="caches", action="append"),
        Option("--install", "install the wheel, in place of any other apex", _SWITCH),
        Option("--rebuild", "make the wheel again although it is cached", _SWITCH),
        Option("--cache-only", "fail rather than build", _SWITCH),
        Option("--offline", "download nothing", _SWITCH),
        Option("--dry-run", "show the plan and stop", _SWITCH),
    ),
}


def add_build_options(parser: argparse.ArgumentParser, *, without: tuple[str, ...] = ()) -> None:
    for title, options in GROUPS.items():
        group = parser.add_argument_group(title)
        for option in options:
            if option.flag not in without:
                group.add_argument(option.flag, help=option.help, default=None, **option.settings)


def request_from(args: argparse.Namespace, **defaults: Any) -> Request:
    """A flag counts first, then its APEX_BUILD_* variable, then `defaults`."""
    chosen = dict(defaults)
    for option in (option for options in GROUPS.values() for option in options):
        if hasattr(args, option.field):
            value = getattr(args, option.field)
            value = _from_variable(option) if value is None else value
            if value is not None:
                chosen[option.field] = tuple(value) if isinstance(value, list) else value
    return Request(**chosen)


def _from_variable(option: Option) -> Any:
    text = os.environ.get(option.variable)
    if not text or option.field == "caches":  # the cache reads its own variable
        return None
    settings = option.settings
    try:
        if settings is _SWITCH:
            return _TRUTH[text.lower()]
        if "choices" in settings:
            return settings["choices"][settings["choices"].index(text)]
        convert = settings.get("type", str)
        return [*map(convert, text.split(","))] if "action" in settings else convert(text)
    except (KeyError, ValueError):
        cause = f"{option.variable} is {text!r}, which {option.flag} does not take."
        raise InputError("usage", cause, "Correct or unset that variable.") from None
