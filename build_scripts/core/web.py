"""Reads a URL that may hold a login, and keeps that login out of errors and from other servers."""

import base64
from collections.abc import Callable, Generator
from http.client import HTTPException, InvalidURL
from string import punctuation
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import SplitResult, quote, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from apex_build.core.stalls import UnreachableError, watched

_TIMEOUT = 10
_CHUNK_SIZE = 1 << 20


def download(
    base: str, path: str, on_slow: Callable[[], None] = lambda: None
) -> Generator[bytes, None, None]:
    """Yield the file at `path` under the URL `base`. Raises OSError, such as FileNotFoundError."""
    return watched(_chunks(base, path), len, on_slow)


def _chunks(base: str, path: str) -> Generator[bytes, None, None]:
    try:
        url = urlsplit(base)
        with build_opener(_Redirects).open(_request(url, path), timeout=_TIMEOUT) as response:
            if not response.url.lower().startswith(("https:", f"{url.scheme}:")):
                raise URLError("it redirects to an address without HTTPS")
            while chunk := response.read1(_CHUNK_SIZE):
                yield chunk
            if getattr(response, "length", None):
                raise URLError("the download broke off")
    except HTTPError as error:
        error.close()
        kind = FileNotFoundError if error.code in (404, 410) else OSError
        raise kind(f"HTTP {error.code} {error.reason}") from None
    except (InvalidURL, ValueError, OverflowError):  # their text may quote a secret
        raise UnreachableError("a redirect from it, or its address, is malformed") from None
    except (OSError, HTTPException) as error:
        reason = getattr(error, "reason", error)
        kind = FileNotFoundError if isinstance(reason, FileNotFoundError) else UnreachableError
        raise kind(str(reason)) from None


def _request(url: SplitResult, path: str) -> Request:
    address = f"{url.path.rstrip('/')}/{quote(path)}{'?' if url.query else ''}{url.query}"
    server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    request = Request(server + quote(address, safe=punctuation))
    request.add_header("User-Agent", "apex-build")
    if url.username:
        login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode())
        request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
    return request


class _Redirects(HTTPRedirectHandler):
    """Passes the login on only where the scheme, host and port stay the same."""

    def redirect_request(self, req: Request, *answer: Any, **named: Any) -> Request | None:
        new = super().redirect_request(req, *answer, **named)
        login = req.get_header("Authorization")
        if new and login and urlsplit(new.full_url)[:2] == urlsplit(req.full_url)[:2]:
            new.add_unredirected_header("Authorization", login)
        return new
