"""Puts the settings files beneath the flags and the variables."""

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from apex_build.core.events import Detail, Note, notify
from apex_build.pipeline.settings import NO_CONFIG, Setting, read_files

# A setting gives way to these options and variables too, since it would undo or contradict them.
_GIVES_WAY_TO = {
    "arch": ("partition", "TORCH_CUDA_ARCH_LIST"),
    "partition": ("arch",),
    "jobs": ("MAX_JOBS", "APEX_PARALLEL_BUILD"),
    "ref": ("package", "source"),
    **dict.fromkeys(("source", "ext", "project", "patches"), ("package",)),
    "cache_only": ("rebuild",),
    "rebuild": ("cache_only",),
    "install": ("torch",),
}


@contextmanager
def settings_applied(args: argparse.Namespace) -> Iterator[None]:
    """Export each setting as its option's variable, so that it reaches all that those reach.

    `args.from_files` gets the place of each. Slurm jobs inherit them, and read no file themselves.
    """
    before, args.from_files = set(os.environ.items()), {}
    try:
        for settings in () if args.no_config else read_files():
            _export(settings, args)
        os.environ[NO_CONFIG] = "1"
        if args.verbose:
            _say_origins(args)
        yield
    finally:
        for name, _ in os.environ.items() - before:
            del os.environ[name]
        os.environ.update(before - os.environ.items())


def _export(settings: dict[str, Setting], args: argparse.Namespace) -> None:
    from apex_build.pipeline.options import OPTIONS

    decided = {*_origins(args), *filter(os.getenv, os.environ)}
    if getattr(args, "what", None) and "apex" not in args.what:
        decided.add("package")
    if getattr(args, "action", None) == "prune" and "cache" in settings.keys() - decided:
        notify(Note(f"The cache in {settings['cache'].place} is pruned only if named by --cache."))
        decided.add("cache")  # it may be the whole site's
    for name, setting in settings.items():
        if decided.isdisjoint((name, *_GIVES_WAY_TO.get(name, ()))):
            is_list = isinstance(setting.value, tuple)
            text = json.dumps(setting.value) if is_list else str(setting.value)
            os.environ[OPTIONS[name].variable] = text
            args.from_files[name] = setting.place


def _origins(args: argparse.Namespace) -> dict[str, str]:
    """Return where each option that has a value got it."""
    from apex_build.pipeline.options import OPTIONS

    variables = {n: option.variable for n, option in OPTIONS.items() if os.getenv(option.variable)}
    flags = {name: "the command line" for name in OPTIONS if getattr(args, name, None)}
    return {**variables, **args.from_files, **flags}


def _say_origins(args: argparse.Namespace) -> None:
    """The values are not shown: one may hold a password."""
    from apex_build.pipeline.options import OPTIONS

    for name, origin in _origins(args).items():
        notify(Detail(f"{OPTIONS[name].flag} is from {origin}"))
