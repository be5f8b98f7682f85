"""What a cache needs of the place where it lives: a folder, an S3 bucket or a web server."""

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
LISTING = "listing.json"
BUCKET_NAME = re.compile(r"[0-9a-f]{36}")
CHUNK_SIZE = 1 << 20
MAX_DOCUMENT_SIZE = 8 << 20


class UnreachableError(OSError):
    """The server does not answer, so that asking it more would only cost more timeouts."""


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified_at: float


class Storage(ABC):
    """Paths are relative and use `/`. Failures are OSErrors; FileNotFoundError if it is absent."""

    location: str  # without credentials
    read_only = False
    remote = True

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The files and folders directly inside; none if the folder does not exist."""

    @abstractmethod
    def chunks(self, path: str) -> Generator[bytes, None, None]:
        """The content of a file."""

    @abstractmethod
    def files(self, folder: str) -> list[File]:
        """Every file below a folder, at any depth."""

    @abstractmethod
    def write(self, path: str, content: bytes | Path) -> None:
        """Make or replace a file, so that nobody ever sees a part of it."""

    @abstractmethod
    def create(self, path: str, content: bytes) -> None:
        """Make a file, or raise FileExistsError: of many who try at once, one succeeds."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file, if it exists."""

    def require_present(self) -> None:
        """For those who only read: a folder that a build would make is to them a wrong path."""
        return

    def mark_used(self, path: str) -> None:
        """Move a file's modification time to now, where that is possible."""
        return

    def exposure(self, path: str) -> str | None:
        """Why strangers could have replaced this file, if they could."""
        return None

    def read(self, path: str) -> bytes:
        """The content of a document; ValueError if it is too large to be one."""
        content = b""
        with closing(self.chunks(path)) as chunks:
            for chunk in chunks:
                content += chunk
                if len(content) > MAX_DOCUMENT_SIZE:
                    raise ValueError(f"it is larger than {MAX_DOCUMENT_SIZE >> 20} MiB")
        return content

    def write_listing(self, folder: str) -> None:
        """Name a folder's content for web servers, which cannot. A failure only hides it there."""
        with suppress(OSError, NewerFormatError):
            written = self._listed(folder)
            # Of two writers, the one who lands last may have looked first: so look again.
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
    """An error's own words, fit for a message."""
    return redact(getattr(error, "strerror", None) or str(error)).rstrip(".")
