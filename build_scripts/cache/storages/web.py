"""A read-only cache on a web server: any copy of a cache's folder, served as static files."""

import base64
from collections.abc import Callable, Generator
from contextlib import closing
from http.client import HTTPException, InvalidURL
from string import punctuation
from typing import NoReturn
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

from apex_build.cache.checked_json import loads
from apex_build.cache.storages.base import CHUNK_SIZE, LISTING, ROOT, Storage, UnreachableError
from apex_build.cache.storages.stalls import watched

_TIMEOUT = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Web(Storage):
    read_only = True

    def __init__(self, url: str, on_slow: Callable[[str], None] = lambda location: None) -> None:
        self._on_slow = on_slow
        self._url = urlsplit(url)
        self._server = f"{self._url.scheme}://{self._url.netloc.rpartition('@')[2]}"
        self.location = self._server + self._url.path.rstrip("/")

    def names(self, folder: str) -> list[str]:
        try:
            return [str(name) for name in loads(self.read(f"{folder}/{LISTING}"))["names"]]
        except FileNotFoundError:
            self._require_cache()
            return []
        except (ValueError, KeyError, TypeError) as error:
            raise OSError(f"{folder}/{LISTING} is not a listing: {error}") from error

    def chunks(self, path: str) -> Generator[bytes, None, None]:
        return watched(self._download(path), len, lambda: self._on_slow(self.location))

    def _download(self, path: str) -> Generator[bytes, None, None]:
        try:
            with urlopen(self._request(path), timeout=_TIMEOUT) as response:
                if not response.url.lower().startswith(("https:", f"{self._url.scheme}:")):
                    raise URLError("it redirects to an address without HTTPS")
                while chunk := response.read1(CHUNK_SIZE):
                    yield chunk
                if response.length:
                    raise URLError("the download broke off")
        except HTTPError as error:
            error.close()
            kind = FileNotFoundError if error.code in (404, 410) else OSError
            raise kind(f"HTTP {error.code} {error.reason}") from None
        except (InvalidURL, ValueError, OverflowError):  # their text may quote a secret
            raise UnreachableError("a redirect from it, or its address, is malformed") from None
        except (OSError, HTTPException) as error:
            raise UnreachableError(str(getattr(error, "reason", error))) from None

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
            with closing(self.chunks(f"{ROOT}/{LISTING}")) as chunks:
                next(chunks, None)
        except FileNotFoundError:
            raise OSError(f"it has no {ROOT}/{LISTING}, so it is empty or no cache") from None

    def _request(self, path: str) -> Request:
        url = self._url
        address = f"{url.path.rstrip('/')}/{quote(path)}{'?' if url.query else ''}{url.query}"
        request = Request(self._server + quote(address, safe=punctuation))
        request.add_header("User-Agent", "apex-build")
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}").encode()
            # Unredirected, so that it does not follow a redirect to another host.
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(login).decode()}"
            )
        return request
