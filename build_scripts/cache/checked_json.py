"""The JSON files of a cache, which carry a schema number and a checksum."""

import hashlib
import json
from typing import Any

from apex_build.core.record import NewerFormatError

SCHEMA = 1


def dumps(fields: dict[str, Any]) -> bytes:
    """Serialize with a checksum: a flipped bit can turn "8.0" into "9.0" and leave valid JSON."""
    document = {"schema": SCHEMA, **fields}
    return json.dumps({**document, "checksum": _checksum(document)}, indent=1).encode() + b"\n"


def loads(content: bytes) -> dict[str, Any]:
    """Parse a file. Raise ValueError if it is damaged, NewerFormatError for a later schema."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError("it is not JSON") from error
    if not isinstance(document, dict) or not isinstance(document.get("schema"), int):
        raise ValueError("it has no schema number")
    if document["schema"] > SCHEMA:
        raise NewerFormatError(f"schema {document['schema']} is newer than {SCHEMA}")
    if document.pop("checksum", None) != _checksum(document):
        raise ValueError("its checksum does not hold")
    return document


def _checksum(document: dict[str, Any]) -> str:
    canonical = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
