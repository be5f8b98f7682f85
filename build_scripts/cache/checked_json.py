"""The small JSON files of a cache: versioned, and sealed against damage."""

import hashlib
import json
from typing import Any

from apex_build.core.record import NewerFormatError

SCHEMA = 1


def dumps(fields: dict[str, Any]) -> bytes:
    """Add a checksum: one flipped bit turns "8.0" into "9.0", and the JSON would still be valid."""
    document = {"schema": SCHEMA, **fields}
    return json.dumps({**document, "checksum": _checksum(document)}, indent=1).encode() + b"\n"


def loads(content: bytes) -> dict[str, Any]:
    """Raise ValueError for a damaged document, and NewerFormatError for a later version's."""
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
