"""Turns the table of build options into flags and APEX_BUILD_* variables, and adds apex's own."""

import argparse
import os
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any

from apex_build.cli.repeats import AddUp, Replace
from apex_build.core.errors import InputError
from apex_build.core.lists import json_list
from apex_build.packages.apex.extensions import known_extensions
from apex_build.pipeline.options import OPTIONS, Option, Request

_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


def add_build_options(parser: argparse.ArgumentParser, *, without: Collection[str] = ()) -> None:
    """Add a flag for each option, except those named by their field in `without`."""
    names = (name for name in OPTIONS if name not in without)
    for title, members in groupby(names, key=lambda name: OPTIONS[name].group):
        group = parser.add_argument_group(title)
        for name in members:
            option = OPTIONS[name]
            group.add_argument(
                option.flag, dest=name, help=option.help, default=None, **_argparse_settings(option)
            )
    if "ext" not in without:
        flags = (f"--{name}" for name in known_extensions())
        parser.add_argument(*flags, dest="ext", action=_ApexFlag, nargs=0, help=argparse.SUPPRESS)
        parser.add_argument("--parallel", dest="jobs", type=int, help=argparse.SUPPRESS)


class _ApexFlag(AddUp):
    """Takes --cuda_ext as --ext cuda_ext."""

    def __call__(self, parser: Any, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        args.has_apex_flags = True
        super().__call__(parser, args, flag.removeprefix("--"), "--ext")


def _argparse_settings(option: Option) -> dict[str, Any]:
    if option.kind == "switch":
        return {"action": "store_true"}
    actions = {"repeated": "append", "list": AddUp}
    return {
        "action": actions.get(option.kind, Replace),
        "type": int if option.kind == "count" else str,
        "choices": option.choices or None,
        "metavar": option.usage.partition(" ")[2] or None,
    }


def build_request(args: argparse.Namespace) -> Request:
    """Return what the flags, their variables and apex's own variables ask for."""
    add_to_ext = "has_apex_flags" in args or "ext" in getattr(args, "from_files", ())
    return Request.parse(option_values(args)).with_variables(add_to_ext=add_to_ext)


def option_values(args: argparse.Namespace, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Return each option's flag, else its variable. `names` defaults to the command's options."""
    values = {}
    for name in names or (name for name in OPTIONS if hasattr(args, name)):
        value = getattr(args, name, None)
        if (value := _from_variable(OPTIONS[name]) if value is None else value) is not None:
            values[name] = value
    return values


def _from_variable(option: Option) -> Any:
    text = os.environ.get(option.variable, "")
    if option.kind == "repeated" and (values := json_list(text)) is not None:
        return values
    if not text or option.key == "cache":  # the cache reads its own variable, for the API too
        return None
    try:
        match option.kind:
            case "switch":
                return _TRUTH[text.lower()]
            case "count":
                return int(text)
            case "repeated":
                return [text] if os.path.exists(text) else text.split(",")
        return option.choices[option.choices.index(text)] if option.choices else text
    except (KeyError, ValueError):
        cause = f"{option.variable} is {text!r}, which {option.flag} does not take."
        raise InputError("usage", cause, "Correct or unset that variable.") from None
