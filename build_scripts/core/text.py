"""Keeps the credentials in a URL out of messages, logs and records."""

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]+)\?[^\s'\"]*")


def redact(text: str) -> str:
    """Drop `user:password@` and the query, where signed URLs keep their token, from every URL."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))
