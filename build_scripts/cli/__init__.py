"""The command line: picks the command, and is the one place where errors become exit statuses."""

import argparse
import atexit
import gc
import importlib
import io
import json
import re
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn

from apex_build.cli import usage
from apex_build.cli.display import Display
from apex_build.cli.outcome import Outcome, render_finding
from apex_build.cli.repeats import Replace, warn_of_replaced
from apex_build.cli.settings import settings_applied
from apex_build.cli.terminal import write, write_help
from apex_build.core.errors import Finding, InputError, from_any_error
from apex_build.core.events import listening
from apex_build.core.secrets import hide, mask
from apex_build.core.urls import hide_login, is_mistyped, is_url
from apex_build.core.version import __version__, installed_commit, spell_version

# Each is a module here with `add_arguments` and `run`. Only the one that runs is imported.
COMMANDS = {
    "build": "patch, build, verify and cache a wheel (the default command)",
    "init": "make a compiled apex a dependency, for pip, uv and poetry",
    "install": "build, and install: a package, or all the extensions of a project",
    "patch": "repair a source tree, or an installed apex package, in place",
    "download": "get all that a build needs, so that it then works with --offline",
    "verify": "check that a wheel works with this Python, torch and GPUs",
    "selftest": "build and verify a small sample tree, to try this machine",
    "doctor": "find what is wrong with this environment and its extensions",
    "explain": "find the root cause in a log, and its fix",
    "cache": "list, verify or prune cached wheels and downloads",
    "index": "write a static package index of the cached wheels",
    "matrix": "build many wheels: here, on Slurm, or as a job list for CI",
    "extensions": "list the extensions that a revision of apex offers",
    "completion": "print the script that completes commands in a shell",
    "help": "show a command's options",
    "backend": "answer an installer; the package that init writes runs this",
}
INTERRUPTED = 130
_COMMON_FLAGS = ("--json", "-v", "--verbose", "-q", "--quiet", "--no-config")
_CLEAN_UP_SECONDS = 10
# NAME=VALUE, or `--env NAME VALUE`, up to the next one or option. NUL separates the arguments.
_ASSIGNMENT = re.compile(
    r"(?:(?<![^\0=])(?P<name>\w+)=|--env[\0=](?P<alone>\w+)(?=\0))"
    r"(?P<value>.*?)(?=\0--|\0[A-Z_]+=[^=\0]|\Z)",
    re.DOTALL,
)
_SPLIT_LOGIN = re.compile(r"--[\w-]+[\0=][^\0]*:[^\0]*(\0(?!--)(?!git\+)[^\0@]*)+@")
_PIP_WRAPPERS = re.compile(r"((--(global|build|install)-option|--config-settings?)(=|$)|-C=?)+")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    as_json, verbose = "--json" in words, False
    _stop_on_termination()
    gc.set_threshold(100_000)  # a build keeps millions of small objects, with few cycles
    try:
        args = _parse_privately(words)
        as_json, verbose = args.json, args.verbose
        with Display(quiet=args.quiet, verbose=verbose) as display, listening(display.show):
            warn_of_replaced(args)
            with settings_applied(args):
                outcome: Outcome = args.run(args)
    except KeyboardInterrupt:
        finding = Finding("interrupted", "Interrupted.", "Run the same command to go on.")
        outcome = _failure(finding, INTERRUPTED)
    except Exception as error:
        if verbose:
            print(mask(traceback.format_exc()), file=sys.stderr)
        named = from_any_error(error, "Run again")
        outcome = _failure(named.finding, named.exit_status)
    _print(outcome, as_json)
    return outcome.status


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(**{**settings, "allow_abbrev": False}, formatter_class=usage.Formatter)
        self.register("action", None, Replace)

    @property
    def version(self) -> str:
        """What --version prints. argparse reads it only then, so other commands do not pay."""
        return f"apex-build {spell_version(__version__, installed_commit())}"

    def error(self, message: str) -> NoReturn:
        raise InputError("usage", f"{message}.", f"See `{self.prog} --help`.")

    def print_help(self, file: Any = None) -> None:
        write_help(sys.stdout, self.format_help())


def _parse_privately(words: list[str]) -> argparse.Namespace:
    """Parse the command line. An error quotes it, so hide its logins and variables' values."""
    try:
        return _parse(list(words))
    except InputError as error:
        cause = error.finding.cause
        for found in _ASSIGNMENT.finditer("\0".join(words)):  # the new error masks these
            hide(found["name"] or found["alone"], found["value"].replace("\0", " ").strip())
        # An unquoted space splits a password, so also try all that lies between two flags.
        line = " ".join(word for word in words if word not in COMMANDS)
        values = [re.sub(r"^--[\w-]+=", "", word) for word in words]
        for value in (*values, *re.split(r"(?:^| )--[\w-]+[ =]?", line)):
            if "@" in value and (is_url(value) or is_mistyped(value)):
                # As typed, and as argparse quotes it.
                cause = hide_login(hide_login(cause, value), repr(value)[1:-1])
        raise InputError(error.finding.id, cause, error.finding.fix) from None


def _parse(words: list[str]) -> argparse.Namespace:
    first = next((word for word in words if word not in _COMMON_FLAGS), None)
    if first in COMMANDS:  # as in `apex-build -v doctor`
        words.insert(0, words.pop(words.index(first)))
    if first == "help":
        topics = [word for word in words if not word.startswith("-") and word != "help"]
        words = [*topics[:1], "--help"]
    if words[:1] in (["-h"], ["--help"]):
        write_help(sys.stdout, usage.overview(COMMANDS))
        sys.exit()
    name = words.pop(0) if words and not words[0].startswith("-") else "build"
    if name not in COMMANDS:
        raise usage.unknown_command(name, COMMANDS)
    # Importing a command is half of a cache hit, and leaves no garbage to look for.
    gc.disable()
    parser = _Parser(prog=f"apex-build {name}", add_help=False)
    add_command(parser, name)
    gc.freeze()
    gc.enable()
    args, unknown = parser.parse_known_args([*_unwrapped(words)])
    what = getattr(args, "what", [])  # may be the rest of an option's value, such as a password's
    is_split = _SPLIT_LOGIN.search("\0".join(words)) and any("@" in word for word in what)
    if unknown := (what if first != name or is_split else []) + unknown:
        raise usage.unknown_words(unknown, parser._option_string_actions, name)
    return args


def _unwrapped(words: list[str]) -> Iterator[str]:
    """Take apex's flags out of the pip options that carry them, as --build-option=--cpp_ext."""
    is_wrapped = False
    for word in words:
        wrapper = _PIP_WRAPPERS.match(word)
        value = word[wrapper.end() :] if wrapper else word
        yield from value.split() if wrapper or is_wrapped else [word]
        is_wrapped = bool(wrapper) and not value


def add_command(parser: argparse.ArgumentParser, name: str) -> None:
    """Give a parser the arguments of one command, and those that every command takes."""
    parser.description = COMMANDS[name]
    if name == "help":
        parser.add_argument("command", nargs="?", choices=COMMANDS)
    else:
        module = importlib.import_module(f"{__name__}.{name}")
        module.add_arguments(parser)
        parser.set_defaults(run=module.run)
    add = parser.add_argument_group("with every command").add_argument
    add("--json", action="store_true", help="print one JSON object on stdout")
    add("-v", "--verbose", action="store_true", help="show details and tracebacks")
    add("-q", "--quiet", action="store_true", help="show only warnings and errors")
    add("--no-config", action="store_true", help="read no settings file")
    add("-h", "--help", action="help", help="show this help")
    add("--version", action="version", help="show the version")


def _stop_on_termination() -> None:
    """Treat SIGTERM from a scheduler, and SIGHUP from a closed terminal, like Ctrl-C."""
    deaf_until = 0.0

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal deaf_until
        # A second signal would cut the cleaning up short, and leave compilers running.
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(number, stop)
            # Python drops its handlers as it shuts down, and a signal then would change the status.
            atexit.register(signal.signal, number, signal.SIG_IGN)


def _failure(finding: Finding, status: int) -> Outcome:
    write(sys.stderr, f"error: {render_finding(finding)}")
    return Outcome({"error": finding.to_json()}, status=status)


def _print(outcome: Outcome, as_json: bool) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and outcome.verbatim:
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if as_json:
            print(json.dumps({"schema": 1, **outcome.data}, indent=2), flush=True)
        elif outcome.verbatim:
            print(outcome.text, end="", flush=True)
        elif outcome.text:
            write(sys.stdout, outcome.text)
    except BrokenPipeError:  # as in `apex-build cache list | head`
        sys.stdout = io.StringIO()
