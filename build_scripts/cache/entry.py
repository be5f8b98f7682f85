"""One cached wheel, as the JSON file beside it describes it."""

import re
from dataclasses import asdict, dataclass

from packaging.version import Version

from apex_build.cache.document import seal, unseal
from apex_build.cache.match import bucket_of
from apex_build.core.record import Check, Record, load

_WHEEL_NAME = re.compile(r"\w[\w.+!]*(-[\w.+!]+){4,5}\.whl", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_YEAR_3000 = 32_503_680_000


@dataclass(frozen=True)
class Entry:
    record: Record
    checks: tuple[Check, ...]  # as they were at build time
    filename: str
    sha256: str
    size: int
    built_at: float  # seconds since the epoch
    location: str  # the cache that holds it, without credentials

    def __post_init__(self) -> None:
        # The name is joined to the cache's path, to --out and to an index.
        if not _WHEEL_NAME.fullmatch(self.filename):
            raise ValueError(f"{self.filename!r} is not the name of a wheel")
        if not (_SHA256.fullmatch(self.sha256) and self.size > 0 < self.built_at < _YEAR_3000):
            raise ValueError("its hash, size or date is impossible")
        for version in filter(None, asdict(self.record.needs).values()):
            Version(version)

    @property
    def version(self) -> str:
        return self.filename.split("-")[1]

    @property
    def bucket(self) -> str:
        return bucket_of(self.record)

    def to_bytes(self) -> bytes:
        return seal(
            {
                "filename": self.filename,
                "sha256": self.sha256,
                "size": self.size,
                "built_at": self.built_at,
                "checks": [asdict(check) for check in self.checks],
                "record": self.record.to_json(),
            }
        )

    @classmethod
    def from_bytes(cls, content: bytes, location: str) -> "Entry":
        """Raise ValueError for what is no entry."""
        data = unseal(content)
        try:
            record = Record.from_json(data["record"])
            checks = tuple(load(Check, check) for check in data["checks"])
            return load(cls, data, record=record, checks=checks, location=location)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not an entry: {error!r}") from error
