"""Writes text: coloured and wrapped on a terminal, and as it is anywhere else."""

import os
import re
import textwrap
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TextIO

from apex_build.cli.outcome import printable

if TYPE_CHECKING:
    from rich.console import Console

# An indented line that is no sentence and no row of a table: a command, or a line for a file.
_TO_COPY = re.compile(r" +(?!fix: |\| )(?!.*\S  +[^ #])\S.*$(?<![\w)`'\"][.:?])")
_QUOTED = re.compile(r" *\||\w+=")  # evidence, a Markdown table, or an output for GitHub
# Further lines begin under what follows this: a label, or all but the last cell of a row.
_HEAD = re.compile(r"^ *(?:(?:error:|warning:|fix:|==>) |.*\S  +)?")
_NARROWEST_COLUMN = 24
_UNBROKEN = re.compile(
    r"""`[^`]+` | (?<!\w)'[^']+'(?!\w) | "[^"]+"
    | (?<=:\ )(?:--\w|(?:apex-build|pip|uv|git|tail)\ ).*?(?=(?<=\S)\.\ |$)  # a command
    | --[\w-]+\ \S+
    | (?:/|[A-Z]:\\)\S*(?:(?<![.,;:])(?:\ [^\s/\\,;:]+){1,3}[/\\]\S*)+  # a path with spaces
    """,
    re.VERBOSE,
)
_STYLES = {
    r"`[^`\n]+`": "cyan",
    r"^ +\| .*|(?<= )\[[a-z][a-z0-9-]+\]$": "dim",
    r"^==>|^ +fix:": "bold cyan",
    r"(?<=^==> )(?s:.*)|^[A-Z][A-Z ]+  [A-Z ]+$": "bold",
    r"^error:|(?:^|(?<=  ))failed(?=  )": "bold red",
    r"^warning:|(?:^|(?<=  ))skipped(?=  )": "bold yellow",
    r"(?:^|(?<=  ))(?:passed|built|cached)(?=  )": "green",
}
_HELP_STYLES = {
    r"^usage:|^[a-z][^.\n]*:$": "bold green",
    r"(?<=^  )\S+(?: \S+)*|`[^`\n]+`": "cyan",
}


def write(stream: TextIO, text: str, indent: str = "") -> None:
    """Write a message, or a command's result. `indent` goes before it."""
    if not (stream and stream.isatty()):
        print(indent + printable(text), file=stream, flush=True)
        return
    for line in printable(text).split("\n"):
        if _TO_COPY.match(line):
            _write_styled(stream, indent + line, {".+": "cyan"})
        else:
            width = console(stream).width - len(indent)
            lines = [line] if _QUOTED.match(line) else wrap(line, width)
            _write_styled(stream, textwrap.indent("\n".join(lines), indent), _STYLES)


def write_help(stream: TextIO, text: str) -> None:
    with suppress(BrokenPipeError):
        if stream.isatty():
            _write_styled(stream, text.rstrip(), _HELP_STYLES)
        else:
            stream.write(text)


def wrap(line: str, width: int) -> list[str]:
    """Break a line between words, but never within a path, a URL, a command or a quotation."""
    if len(line) <= width:
        return [line]
    rest = _HEAD.sub("", line)
    head = line.removesuffix(rest)
    if len(head) > width - _NARROWEST_COLUMN:
        head, rest, indent = "", line, 4
    else:
        indent = len(head)
    wrapper = textwrap.TextWrapper(
        width, head, " " * indent, break_long_words=False, break_on_hyphens=False
    )
    glued = _UNBROKEN.sub(lambda found: found[0].replace(" ", "\0"), rest)
    return [each.replace("\0", " ") for each in wrapper.wrap(glued)]


@cache
def console(stream: TextIO) -> "Console":
    """Return the stream's one console, which keeps messages above a progress bar."""
    from rich.console import Console

    return Console(file=stream, color_system=None if os.environ.get("NO_COLOR") else "auto")


def _write_styled(stream: TextIO, plain: str, styles: dict[str, str]) -> None:
    from rich.text import Text

    text = Text(plain)
    for pattern, style in styles.items():
        text.highlight_regex(f"(?m){pattern}", style)
    console(stream).print(text, soft_wrap=True)
