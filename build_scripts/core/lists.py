"""Lists in APEX_BUILD_* variables: comma-separated, or JSON where a value has a comma."""

import json
from collections.abc import Sequence
from contextlib import suppress


def join_list(values: Sequence[str]) -> str:
    if any("," in value for value in values):
        return json.dumps(values, ensure_ascii=False)
    return ",".join(values)


def json_list(text: str) -> list[str] | None:
    """Parse a JSON array of strings. Return None for any other text."""
    with suppress(ValueError, RecursionError):
        values = json.loads(text)
        if isinstance(values, list) and all(isinstance(value, str) for value in values):
            return values
    return None
