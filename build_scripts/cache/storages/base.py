"""The interface of a cache backend."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.cache.checked_json import dumps, loads
from apex_build.core.record import NewerFormatError
from apex_build.core.text import redact

ROOT = "v1"
OBJECTS = "objects-v1"
LISTING = "listing.json"
BUCKET_NAME = re.compile(r"[0-9a-f]{36}([0-9a-f]{6})?")
CHUNK_SIZE = 1 << 20
MAX_DOCUMENT_SIZE = 8 << 20


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified_at: float


class Storage(ABC):
    """A store of files, by relative paths with `/`. Raises OSError, such as FileNotFoundError."""

    location: str  # without credentials
    is_own = False  # the user's own cache, in apex-build's home
    read_only = False
    remote = True

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """List the files and folders directly in a folder; none if it does not exist."""

    @abstractmethod
    def chunks(self, path: str) -> Generator[bytes, None, None]:
        """Yield a file's content."""

    @abstractmethod
    def files(self, folder: str) -> list[File]:
        """List every file below a folder, at any depth."""

    @abstractmethod
    def write(self, path: str, content: bytes | Path) -> None:
        """Create or replace a file atomically."""

    @abstractmethod
    def create(self, path: str, content: bytes) -> None:
        """Create a file, or raise FileExistsError. Of concurrent callers, exactly one succeeds."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file, if it exists."""

    def require_present(self) -> None:
        """Raise if the cache does not exist. Called by commands that would not create it."""
        return

    def mark_used(self, path: str) -> None:
        """Set a file's modification time to now, if the backend can."""
        return

    def tampering_risk(self, path: str) -> str | None:
        """Say how a stranger could have replaced this file, or return None."""
        return None

    def read(self, path: str) -> bytes:
        """Read a small file whole. Raise ValueError if it is too large."""
        if len(content := self.read_up_to(path, MAX_DOCUMENT_SIZE)) > MAX_DOCUMENT_SIZE:
            raise ValueError(f"it is larger than {MAX_DOCUMENT_SIZE >> 20} MiB")
        return content

    def read_up_to(self, path: str, size: int) -> bytes:
        """Read a file, but stop at the first chunk that goes past `size` bytes."""
        content = bytearray()
        with closing(self.chunks(path)) as chunks:
            for chunk in chunks:
                content += chunk
                if len(content) > size:
                    break
        return bytes(content)

    def write_listing(self, folder: str) -> None:
        """Update a folder's listing.json, which web caches need. Failures are ignored."""
        with suppress(OSError, NewerFormatError):
            written = self._listed(folder)
            # List again after writing: a concurrent writer may have added a file meanwhile.
            while (names := sorted(filter(_is_listed, self.names(folder)))) != written:
                if names:
                    self.write(f"{folder}/{LISTING}", dumps({"names": names}))
                else:
                    self.delete(f"{folder}/{LISTING}")
                written = names

    def _listed(self, folder: str) -> object:
        try:
            return loads(self.read(f"{folder}/{LISTING}")).get("names")
        except NewerFormatError:
            raise
        except (FileNotFoundError, ValueError):
            return None


def _is_listed(name: str) -> bool:
    return name != LISTING and not name.endswith((".partial", ".lease"))


def reason(error: Exception) -> str:
    """Return an error's text without credentials, for use in a message."""
    return redact(getattr(error, "strerror", None) or str(error)).rstrip(".")
