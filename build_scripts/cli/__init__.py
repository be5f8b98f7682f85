"""The command line: picks the command, and is the one place where errors become exit statuses."""

import argparse
import atexit
import difflib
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

from apex_build import __version__
from apex_build.cli.display import Display
from apex_build.cli.outcome import Outcome, printable, render_finding
from apex_build.cli.repeats import Replace, warn_of_replaced
from apex_build.core.errors import Finding, InputError, from_any_error
from apex_build.core.events import listening
from apex_build.core.secrets import hide, mask
from apex_build.core.urls import hide_login, is_mistyped, is_url

# Each is a module here with `add_arguments` and `run`. Only the one that runs is imported.
COMMANDS = {
    "build": "patch, build, verify and cache a wheel (the default command)",
    "init": "write a package to commit, from which pip, uv and poetry install a compiled apex",
    "patch": "repair a source tree, or an installed apex package, in place",
    "download": "get all that a build needs, so that it then works with --offline",
    "verify": "check that a wheel works with this Python, this torch and these GPUs",
    "selftest": "run the whole pipeline on a small sample tree that is laid out like apex",
    "doctor": "find what is wrong with this environment and its apex",
    "explain": "find the root cause in a log, and its fix",
    "cache": "list, verify or prune cached wheels and downloads",
    "index": "write a static package index of the cached wheels",
    "matrix": "build many wheels: here, on Slurm, or as a job list for CI",
    "backend": "answer an installer; the package that init writes runs this",
}
INTERRUPTED = 130
_COMMON_FLAGS = ("--json", "-v", "--verbose", "-q", "--quiet")
_CLEAN_UP_SECONDS = 10
# NAME=VALUE, or `--env NAME VALUE`, up to the next one or option. NUL separates the arguments.
_ASSIGNMENT = re.compile(
    r"(?:(?<![^\0=])(?P<name>\w+)=|--env[\0=](?P<alone>\w+)(?=\0))"
    r"(?P<value>.*?)(?=\0--|\0[A-Z_]+=[^=\0]|\Z)",
    re.DOTALL,
)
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
        super().__init__(**{**settings, "allow_abbrev": False})
        self.register("action", None, Replace)

    def error(self, message: str) -> NoReturn:
        raise InputError("usage", f"{message}.", f"See `{self.prog} --help`.")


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
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words = ["build", *words]
    if not words[0].startswith("-") and words[0] not in COMMANDS:
        near = difflib.get_close_matches(words[0], COMMANDS, n=1)
        fix = f"Did you mean `{near[0]}`?" if near else "Name a source with --source."
        raise InputError("usage", f"There is no command {words[0]!r}.", f"{fix} See --help.")
    # Importing a command is half of a cache hit, and leaves no garbage to look for.
    gc.disable()
    parser = _parser(words[0])
    gc.freeze()
    gc.enable()
    return parser.parse_args([*_unwrapped(words)])


def _unwrapped(words: list[str]) -> Iterator[str]:
    """Take apex's flags out of the pip options that carry them, as --build-option=--cpp_ext."""
    is_wrapped = False
    for word in words:
        wrapper = _PIP_WRAPPERS.match(word)
        value = word[wrapper.end() :] if wrapper else word
        yield from value.split() if wrapper or is_wrapped else [word]
        is_wrapped = bool(wrapper) and not value


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="apex-build",
        description="Turn an NVIDIA apex source tree into a verified, cached wheel.",
        epilog="With no command, options go to `build`: try `apex-build --arch auto`.",
    )
    parser.add_argument("--version", action="version", version=f"apex-build {__version__}")
    common = _Parser(add_help=False)
    common.add_argument("--json", action="store_true", help="print one JSON object on stdout")
    common.add_argument("-v", "--verbose", action="store_true", help="show details and tracebacks")
    common.add_argument("-q", "--quiet", action="store_true", help="show only warnings and errors")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(name, parents=[common], help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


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
    print("error:", printable(render_finding(finding)), file=sys.stderr)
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
            print(printable(outcome.text), flush=True)
    except BrokenPipeError:  # as in `apex-build cache list | head`
        sys.stdout = io.StringIO()
