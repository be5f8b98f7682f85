"""Reads and validates a matrix file. Each error names its place and its fix."""

import difflib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.urls import HOW_TO_WRITE, MISTYPED, is_mistyped, is_url
from apex_build.pipeline.matrix.cell import AXES, KEYS, Settings, Value
from apex_build.pipeline.options import Option
from apex_build.project.files import UnreadableFileError, reading
from apex_build.source.requirement import split_requirement

VERSION = 1
MAX_BYTES = 2**20
_TABLES = ("version", "matrix", "defaults", "exclude", "include")
_ASSIGNED = re.compile(r"""((?:["']\w+|\b[A-Z][A-Z\d_]*)=).*""")


@dataclass(frozen=True)
class Matrix:
    file: Path
    axes: dict[str, tuple[Value, ...]]
    defaults: Settings
    exclude: tuple[Settings, ...]
    include: tuple[Settings, ...]


def invalid(cause: str, fix: str, evidence: tuple[str, ...] = ()) -> InputError:
    """Make an error. What it quotes of the file is cut off at a variable's value."""
    cause, *lines = (_ASSIGNED.sub(r"\1***", text) for text in (cause, *evidence))
    return InputError("matrix-invalid", cause, fix, tuple(lines))


def read(file: Path) -> Matrix:
    try:
        with reading(file, max_bytes=MAX_BYTES) as opened:
            document = opened.tables(parse_float=Decimal)  # as a float, 3.10 would be 3.1
    except UnreadableFileError as error:
        raise invalid(error.finding.cause, error.finding.fix, error.finding.evidence) from None
    _require_version(document.get("version", VERSION), file)
    tables = dict(Table(file, "the top level").entries(document, _TABLES))
    return Matrix(
        file,
        axes=Table(file, "[matrix]").axes(tables.get("matrix", {})),
        defaults=Table(file, "[defaults]").settings(tables.get("defaults", {}), KEYS),
        exclude=_rows(file, "exclude", tables.get("exclude", []), AXES),
        include=_rows(file, "include", tables.get("include", []), KEYS),
    )


def _require_version(version: Any, file: Path) -> None:
    if type(version) is not int or version < 1:
        cause = f"{file}: version is the format's number, and cannot be {version}."
        raise invalid(cause, f"Write version = {VERSION}, without quotes, or leave it out.")
    if version > VERSION:
        cause = f"{file} is in format {version}, and this apex-build reads format {VERSION}."
        raise UnsupportedError("matrix-newer", cause, "Upgrade apex-build.")


def _rows(file: Path, name: str, rows: Any, allowed: Collection[str]) -> tuple[Settings, ...]:
    if not isinstance(rows, list):
        cause = f"{file}: {name} is not a list of tables."
        raise invalid(cause, f"Start each with [[{name}]], in double brackets.")
    tables = [Table(file, f"[[{name}]] number {n}") for n in range(1, len(rows) + 1)]
    for table, row in zip(tables, rows, strict=True):
        if not row:
            raise invalid(f"{table} is empty.", 'Give it a setting, such as arch = "9.0".')
    return tuple(table.settings(row, allowed) for table, row in zip(tables, rows, strict=True))


@dataclass(frozen=True)
class Table:
    """Validates one table of the file, and names it in errors."""

    file: Path
    title: str
    keys: Mapping[str, Option] = field(default_factory=KEYS.copy)

    def __str__(self) -> str:
        return f"{self.file}: {self.title}"

    def axes(self, table: Any) -> dict[str, tuple[Value, ...]]:
        return {name: self._axis(name, values) for name, values in self.entries(table, AXES)}

    def settings(self, table: Any, allowed: Collection[str]) -> Settings:
        return {name: self._value(name, value) for name, value in self.entries(table, allowed)}

    def entries(self, table: Any, allowed: Collection[str]) -> Iterator[tuple[str, Any]]:
        if not isinstance(table, dict):
            raise invalid(f"{self} is not a table.", "Write that heading, then key = value lines.")
        names = [written.replace("_", "-") for written in table]
        for name, (written, value) in zip(names, table.items(), strict=True):
            if name not in allowed:
                raise invalid(f"{self} cannot have the key {written!r}.", _advice(name, allowed))
            if names.count(name) > 1:
                raise invalid(f"{self} has {name} twice.", "Leave one of them out.")
            yield name, value

    def _axis(self, name: str, values: Any) -> tuple[Value, ...]:
        if values == []:
            raise invalid(f"{self} has an empty list for {name}.", "Fill it, or leave it out.")
        return tuple(self._value(name, value) for value in _as_list(values))

    def _value(self, name: str, value: Any) -> Value:
        for item in _as_list(value):
            if isinstance(item, str) and is_mistyped(_place(name, item), self.file.parent):
                raise invalid(f"{self} has a {name} that {MISTYPED}.", HOW_TO_WRITE)
        match self.keys[name].kind:
            case "switch" if type(value) is not bool:
                raise invalid(f"{self} has {name} = {value}.", "Write true or false, unquoted.")
            case "count" if type(value) is not int or value < 1:
                raise invalid(f"{self} has {name} = {value}.", "Write 1 or more, unquoted.")
            case "switch" | "count":
                return value if isinstance(value, bool) else int(value)
            case "repeated" if name != "for" or isinstance(value, list):  # one project stays text
                return tuple(self._text(name, item) for item in _as_list(value))
            case "list" if value:
                return ",".join(self._text(name, item) for item in _as_list(value))
        return self._text(name, value)

    def _text(self, name: str, value: Any) -> str:
        key = self.keys[name]
        if value in ("", []) or (isinstance(value, str) and not value.strip()):
            raise invalid(f"{self} has an empty {name}.", "Fill it, or leave it out.")
        if isinstance(value, list | dict):
            fix = "Give one value in quotes. Lists of values to combine belong in [matrix]."
            raise invalid(f"{self} has several values where {name} takes one.", fix)
        if not isinstance(value, str):
            cause = f"{self} has {name} {value} without quotes, so it is not text."
            raise invalid(cause, f'Write "{value}". As a number, 3.10 would be 3.1.')
        if not value.strip().isprintable():
            fix = r"Use / in a path, or single quotes: within double quotes, \ starts an escape."
            raise invalid(f"{self} has a control character in {name} = {value!r}.", fix)
        if key.choices and value not in key.choices:
            raise invalid(f"{self} has {name} = {value!r}.", f"Write {' or '.join(key.choices)}.")
        return self._resolve_path(key, value.strip())

    def _resolve_path(self, key: Option, text: str) -> str:
        """Make a relative path absolute, starting from the matrix file's folder."""
        folder = self.file.absolute().parent
        is_bare = Path(text).name == text and not os.path.isdir(folder / text)
        is_remote = is_url(_place(key.key, text))
        if not key.refers_to or is_remote or (key.refers_to == "program" and is_bare):
            return text
        return str(folder / os.path.expanduser(text))


def _place(name: str, text: str) -> str:
    """Return a setting's text, without what pip's form of a source has around the URL."""
    return split_requirement(text.strip())[0] if name == "source" else text.strip()


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _advice(name: str, allowed: Collection[str]) -> str:
    if name in KEYS:
        return f"Move it to {'[matrix] or ' if name in AXES else ''}[defaults], or an [[include]]."
    if name in _TABLES:
        return "Move it above the first table."
    near = difflib.get_close_matches(name.lower(), allowed, n=1)
    guess = f"Did you mean {near[0]!r}? " if near else ""
    return f"{guess}It takes: {', '.join(allowed)}."
