"""Reads one file of a user's project: as text, as TOML, as requirements or as a lock file."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from apex_build.core.errors import InputError
from apex_build.core.tables import tomllib
from apex_build.core.text import redact
from apex_build.project.commands import logical_lines

SETTINGS_FILE = "apex-build.toml"  # marks the source package that `apex-build init` writes
MAX_BYTES = 64 * 2**20
MAX_PYTHON_BYTES = 2 * 2**20  # a syntax tree takes far more memory than its text


class UnreadableFileError(InputError):
    def __init__(self, file: Path, reason: str, fix: str, *evidence: str) -> None:
        self.reason = redact(reason)
        super().__init__(
            "settings-invalid", f"{file} cannot be read: {self.reason}.", fix, evidence
        )


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    name: str  # as messages show it
    data: bytes

    @cached_property
    def text(self) -> str:
        return self.decode("replace")

    def decode(self, errors: str) -> str:
        """Decode by the byte order mark, as pip does, and end every line with a line feed."""
        return re.sub(r"\r\n?", "\n", self.data.decode(json.detect_encoding(self.data), errors))

    def tables(self, parse_float: Callable[[str], object] = float) -> dict[str, Any]:
        """Parse the file as TOML."""
        try:
            return tomllib.loads(self.decode("strict"), parse_float=parse_float)
        except UnicodeDecodeError as error:
            number = self.data.count(b"\n", 0, error.start) + 1
            reason = f"Line {number} is not UTF-8"
            raise UnreadableFileError(self.path, reason, "Save the file as UTF-8.") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            line = _line_at_fault(error, self.text)
            reason, evidence = f"it is not TOML: {error}", filter(None, [line[:200]])
            raise UnreadableFileError(self.path, reason, _repair_for(line), *evidence) from None

    def requirement_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the numbered lines of a requirements.txt, or the items of an environment.yml.

        Comments are dropped. A continued line is one, with a \\r for each break.
        """
        number = 1
        for entry in logical_lines(self.text).split("\n"):
            if item := re.sub(r"^- +", "", entry.strip()):
                yield number, re.sub(r"""^(["'])(.*)\1$""", r"\2", item)
            number += 1 + entry.count("\r")

    def locked(self, name: str) -> Iterator[dict[str, Any]]:
        """Yield a package's entries in uv.lock or poetry.lock."""
        for entry in self.tables().get("package", ()):
            if canonicalize_name(entry.get("name", "")) == canonicalize_name(name):
                yield entry

    def line_of(self, pattern: str, start: int = 1) -> int:
        """Return the first line from `start` on that matches, since tomllib keeps no positions."""
        lines = enumerate(self.text.split("\n")[start - 1 :], start)
        code = ((number, line) for number, line in lines if not line.lstrip().startswith("#"))
        return next((number for number, line in code if re.search(pattern, line)), start)


@contextmanager
def reading(path: Path, name: str = "", max_bytes: int | None = None) -> Iterator[ProjectFile]:
    """Read a file. If it is too large, or the block trips over its content, blame that file."""
    limit = max_bytes or (MAX_PYTHON_BYTES if path.suffix == ".py" else MAX_BYTES)
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
        if len(data) > limit:
            reason = f"it is larger than {limit >> 20} MiB"
            raise UnreadableFileError(path, reason, "Check that it is the right file.")
        yield ProjectFile(path, name or str(path), data)
    except OSError as error:
        fix = "Check its path and its permissions."
        raise UnreadableFileError(path, error.strerror or str(error), fix) from None
    except (SyntaxError, ValueError, RecursionError, AttributeError, KeyError, TypeError) as error:
        raise UnreadableFileError(path, str(error), "Correct that file.") from None


def _line_at_fault(error: Exception, text: str) -> str:
    """Return the line at fault. Its quotes cannot be trusted, so hide its values up to an @."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if "@" in line:
        line = re.sub(r"^(\s*[\w-]+\s*=\W*)?.*@", r"\1***@", line)
    return redact(line)


def _repair_for(line: str) -> str:
    """Suggest a fix for a line that is not TOML, often one pasted from a web page."""
    if "\N{NO-BREAK SPACE}" in line:
        return "That line has a no-break space: type an ordinary one."
    if line.startswith("```"):
        return "Delete the Markdown fences around the text."
    return 'Write each key once, with its values in straight quotes: key = ["one", "two"].'
