"""Turns each --cache value into a storage."""

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from apex_build.cache.storages.base import Storage
from apex_build.cache.storages.folder import Folder
from apex_build.core import home
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.text import redact

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


def open_storages(locations: Sequence[str], *, offline: bool = False) -> list[Storage]:
    """Choose a backend for each location, without touching the disk or the network."""
    configured = filter(None, map(str.strip, os.environ.get("APEX_BUILD_CACHE", "").split(",")))
    chosen = dict.fromkeys(locations or list(configured) or [str(home.default_cache())])
    return [_open(name) for name in chosen if not offline or _scheme(name) in (None, "file")]


def _scheme(location: str) -> str | None:
    match = _SCHEME.match(location)
    return match[1].lower() if match else None


def _open(location: str) -> Storage:
    scheme = _scheme(location)
    if not location.strip():
        raise _invalid("--cache is empty.")
    if scheme is None:
        return Folder(Path(os.path.expanduser(location)).absolute())
    if scheme == "file":
        from urllib.request import url2pathname

        return Folder(Path(url2pathname(urlsplit(location).path)).absolute())
    if scheme in ("http", "https"):
        return _open_web(location)
    if scheme == "s3":
        return _open_s3(location.partition("://")[2].strip("/"))
    raise _invalid(f"A cache cannot be kept at {scheme}:// addresses.")


def _open_web(url: str) -> Storage:
    from apex_build.cache.storages.web import Web

    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", url)
    except ValueError:
        valid = False
    if not valid:
        # The address is not shown: a password in a malformed one cannot be redacted.
        raise _invalid("A cache's web address is malformed; a password must be percent-encoded.")
    return Web(url)


def _open_s3(root: str) -> Storage:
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
            f"The cache {redact(f's3://{root}')} needs s3fs, which is not installed.",
            "Install apex-build with its s3 extra, or run `pip install s3fs` where it is.",
        )
    from apex_build.cache.storages.s3 import S3

    return S3(root)


def _invalid(cause: str) -> InputError:
    fix = "Give a folder, s3://BUCKET/PREFIX or https://HOST/PATH."
    return InputError("cache-invalid", cause, fix)
