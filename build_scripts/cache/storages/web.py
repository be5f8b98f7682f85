"""A read-only cache on a web server: any copy of a cache's folder, served as static files."""

from collections.abc import Callable, Generator
from typing import NoReturn
from urllib.parse import urlsplit

from apex_build.cache.checked_json import loads
from apex_build.cache.storages.base import LISTING, ROOT, Storage
from apex_build.core.web import download

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Web(Storage):
    read_only = True

    def __init__(self, url: str, on_slow: Callable[[str], None] = lambda location: None) -> None:
        self._on_slow = on_slow
        self._url = urlsplit(url)
        server = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        self.location = server + self._url.path.rstrip("/")

    def names(self, folder: str) -> list[str]:
        try:
            return [str(name) for name in loads(self.read(f"{folder}/{LISTING}"))["names"]]
        except FileNotFoundError:
            if folder.startswith(ROOT):
                self._require_cache()
            return []
        except (ValueError, KeyError, TypeError) as error:
            where = folder if folder.startswith(ROOT) else f"{folder.partition('/')[0]}/*"
            raise OSError(f"{where}/{LISTING} is not a listing: {error}") from error

    def chunks(self, path: str) -> Generator[bytes, None, None]:
        return download(self._url.geturl(), path, lambda: self._on_slow(self.location))

    def tampering_risk(self, path: str) -> str | None:
        if self._url.scheme == "https" or self._url.hostname in _LOOPBACK:
            return None
        return f"anyone on the network can alter what {self.location} sends (use https://)"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise PermissionError("it is read-only")

    files = write = create = delete = _refuse

    def _require_cache(self) -> None:
        """Raise unless the address is a cache, so that a mistyped one is not a silent miss."""
        try:
            self.read_up_to(f"{ROOT}/{LISTING}", 0)
        except FileNotFoundError:
            raise OSError(f"it has no {ROOT}/{LISTING}, so it is empty or no cache") from None
