"""Turns each --cache value into a storage."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from apex_build.cache.storages.base import Storage
from apex_build.cache.storages.folder import Folder
from apex_build.core import home
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Note, notify
from apex_build.core.lists import json_list
from apex_build.core.urls import HOW_TO_WRITE, MISTYPED, exists_up_to_at, is_mistyped, is_url

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


def open_storages(locations: Sequence[str], *, offline: bool = False) -> list[Storage]:
    """Choose a backend for each location, without reading it."""

    @cache  # once for each location
    def on_slow(location: str) -> None:
        notify(Note(f"Still waiting for the cache {location}, which is slow."))

    chosen = dict.fromkeys(locations or _from_variable() or [str(home.default_cache())])
    return [_open(n, on_slow) for n in chosen if not offline or _scheme(n) in (None, "file")]


def with_own(storages: Sequence[Storage]) -> list[Storage]:
    """Add the user's own cache at the end, unless it is among these."""
    is_named = any(storage.is_own for storage in storages)
    return [*storages] if is_named else [*storages, Folder(home.default_cache())]


def _from_variable() -> list[str]:
    """Split $APEX_BUILD_CACHE. Raise if a comma seems to lie within a password."""
    text = os.environ.get("APEX_BUILD_CACHE", "")
    if listed := json_list(text):
        return listed
    names = [name.strip() for name in text.split(",")]
    follows_url = False
    for name in names:
        ends_login = not _scheme(name) and re.search(r"@([A-Za-z\[]|\d+\.)", name)
        if follows_url and ends_login and not exists_up_to_at(name):
            raise InputError("cache-invalid", f"APEX_BUILD_CACHE {MISTYPED}.", HOW_TO_WRITE)
        follows_url = follows_url or ":" in os.path.splitdrive(name)[1]
    return list(filter(None, names))


def _scheme(location: str) -> str | None:
    match = _SCHEME.match(location)
    return match[1].lower() if match else None


def _open(location: str, on_slow: Callable[[str], None]) -> Storage:
    scheme = _scheme(location)
    if not location.strip():
        raise _invalid("--cache is empty.")
    if scheme == "s3":
        return _open_s3(location.partition("://")[2].strip("/"), on_slow)
    is_scp = not scheme and is_url(location) and not exists_up_to_at(location)
    if is_scp or is_mistyped(location):
        raise _mistyped()
    if scheme is None:
        return Folder(Path(os.path.expanduser(location)).absolute())
    if scheme == "file":
        from urllib.request import url2pathname

        return Folder(Path(url2pathname(urlsplit(location).path)).absolute())
    if scheme in ("http", "https"):
        return _open_web(location, on_slow)
    raise _invalid(f"A cache cannot be kept at {scheme}:// addresses.")


def _open_web(url: str, on_slow: Callable[[str], None]) -> Storage:
    from apex_build.cache.storages.web import Web

    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        valid = False
    if not valid:
        raise _mistyped()
    return Web(url, on_slow)


def _open_s3(root: str, on_slow: Callable[[str], None]) -> Storage:
    if "@" in root or "?" in root:
        raise InputError(
            "cache-invalid",
            "An s3:// cache takes no credentials or options in its address.",
            "Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, or AWS_PROFILE.",
        )
    if not root:
        raise _invalid("The cache s3:// names no bucket.")
    if not find_spec("s3fs"):
        raise UnsupportedError(
            "s3fs-missing",
            f"The cache s3://{root} needs s3fs, which is not installed.",
            "Install apex-build with its s3 extra, or run `pip install s3fs` where it is.",
        )
    from apex_build.cache.storages.s3 import S3

    return S3(root, on_slow)


def _mistyped() -> InputError:
    return InputError("cache-invalid", f"A cache's address {MISTYPED}.", HOW_TO_WRITE)


def _invalid(cause: str) -> InputError:
    fix = "Give a folder, s3://BUCKET/PREFIX or https://HOST/PATH."
    return InputError("cache-invalid", cause, fix)
