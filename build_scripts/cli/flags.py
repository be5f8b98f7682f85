"""Turns the table of build options into flags and APEX_BUILD_* variables."""

import argparse
import os
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any

from apex_build.core.errors import InputError
from apex_build.core.lists import json_list
from apex_build.pipeline.options import OPTIONS, Option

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


def _argparse_settings(option: Option) -> dict[str, Any]:
    if option.kind == "switch":
        return {"action": "store_true"}
    return {
        "action": "append" if option.kind == "repeated" else "store",
        "type": int if option.kind == "count" else str,
        "choices": option.choices or None,
        "metavar": option.usage.partition(" ")[2] or None,
    }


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
                return text.split(",")
        return option.choices[option.choices.index(text)] if option.choices else text
    except (KeyError, ValueError):
        cause = f"{option.variable} is {text!r}, which {option.flag} does not take."
        raise InputError("usage", cause, "Correct or unset that variable.") from None
