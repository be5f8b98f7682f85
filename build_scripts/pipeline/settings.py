"""Reads the user's and the site's config.toml, whose keys are the options' names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from platformdirs import PlatformDirs

from apex_build.core.errors import InputError

NO_CONFIG = "APEX_BUILD_NO_CONFIG"


@dataclass(frozen=True)
class Setting:
    value: Any  # not yet parsed
    place: str  # its file and line


def read_files() -> Iterator[dict[str, Setting]]:
    """Yield each file's settings by field of Request, the user's first."""
    if os.environ.get(NO_CONFIG, "").lower() not in ("1", "true", "yes", "on"):
        folders = PlatformDirs("apex-build", appauthor=False).iter_config_paths()
        yield from map(_read, filter(os.path.exists, (each / "config.toml" for each in folders)))


def _read(path: Path) -> dict[str, Setting]:
    from apex_build.pipeline.matrix.schema import MAX_BYTES, Table, invalid
    from apex_build.pipeline.options import OPTIONS
    from apex_build.project.files import reading

    keys = {option.key: option for option in OPTIONS.values()}
    fields, settings = dict(zip(keys, OPTIONS, strict=True)), {}
    try:
        with reading(path, max_bytes=MAX_BYTES) as file:
            document = file.tables(parse_float=Decimal)
        for written, given in document.items():
            line = file.line_of(rf"""^[\s\["']*{re.escape(written)}["'\s]*[=.\]]""")
            table = Table(path, f"line {line}", keys)
            if isinstance(given, dict):
                raise invalid(f"{table} begins a table.", "Write key = value lines, in no table.")
            ((key, value),) = table.settings({written: given}, keys).items()
            try:
                if key != "env":  # which may name a variable that only a build needs
                    keys[key].convert(value)
            except InputError as error:
                raise invalid(f"{table}: {error.finding.cause}", error.finding.fix) from None
            settings[fields[key]] = Setting(value, str(table))
    except InputError as error:
        found = invalid(error.finding.cause, error.finding.fix, error.finding.evidence).finding
        fix = f"{found.fix}\n--no-config leaves the settings files out."
        raise InputError("settings-invalid", found.cause, fix, found.evidence) from None
    return settings
