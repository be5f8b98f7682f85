"""The text of --help, and what to say of a mistyped command or option."""

import argparse
import difflib
import shutil
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from apex_build.cli.terminal import wrap
from apex_build.core.errors import InputError

_EVERYDAY = ("install", "build", "init", "doctor", "explain")
_EXAMPLES = {
    "apex-build --install": "apex for this torch and these GPUs",
    "apex-build --for . --install": "the apex that this project needs",
    "apex-build --ref 25.04 --arch A100": "a wheel of that revision, in dist/",
}
_OPTIONS = {"-h, --help": "show this help", "--version": "show the version"}
# What people who know other tools type.
_MEANT = {
    **dict.fromkeys(("upgrade", "update", "reinstall", "add"), "--install"),
    **dict.fromkeys(("clean", "clear", "prune", "purge"), "cache prune"),
    **dict.fromkeys(("list", "ls"), "cache list"),
    "version": "--version",
}


class Formatter(argparse.HelpFormatter):
    """Keeps the usage line short, and breaks no flag or command in two."""

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        self._prog += " [OPTIONS]"
        super().add_usage(usage, [each for each in actions if not each.option_strings], (), prefix)

    def _split_lines(self, text: str, width: int) -> list[str]:
        return wrap(" ".join(text.split()), width)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        return "\n".join(indent + line for line in self._split_lines(text, width - len(indent)))


def overview(commands: Mapping[str, str]) -> str:
    """Return the help of apex-build itself. `commands` has the summary of each."""
    more = (name for name in commands if name not in (*_EVERYDAY, "backend"))
    sections = {
        "everyday commands": {name: commands[name] for name in _EVERYDAY if name in commands},
        "with no command, the options are those of build": _EXAMPLES,
        "more commands": {name: commands[name] for name in more},
        "options": _OPTIONS,
    }
    lines = ["Repair, build, verify and cache wheels of apex and other CUDA extensions.", ""]
    lines += ["usage: apex-build [COMMAND] [OPTIONS]", ""]
    for title, rows in sections.items():
        widest = max(10, *map(len, rows))
        lines += [f"{title}:", *(f"  {name:{widest}}  {text}" for name, text in rows.items()), ""]
    lines.append("`apex-build help COMMAND` shows a command's options.")
    width = shutil.get_terminal_size().columns
    return "".join(f"{part}\n" for line in lines for part in wrap(line, width))


def unknown_command(word: str, commands: Collection[str]) -> InputError:
    meant = {**_MEANT, **{name: name for name in commands}}
    if near := difflib.get_close_matches(word.lower(), meant, n=1, cutoff=0.7):
        fix = f"Did you mean `apex-build {meant[near[0]]}`?"
    else:
        fix = "To build a package, folder or URL, write `apex-build build` before it."
    fix += "\n`apex-build help` lists the commands."
    return InputError("usage", f"There is no command {word!r}.", fix)


def unknown_words(words: list[str], flags: Iterable[str], command: str) -> InputError:
    near = difflib.get_close_matches(words[0].partition("=")[0], flags, n=1, cutoff=0.8)
    guess = f"Did you mean {near[0]}? " if near else ""
    cause = f"unrecognized arguments: {' '.join(words)}."
    return InputError("usage", cause, f"{guess}See `apex-build help {command}`.")
