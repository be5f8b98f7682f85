"""Text for users: redacting credentials, and plurals."""

import re

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]+)\?[^\s'\"]*")


def redact(text: str) -> str:
    """Drop `user:password@` and the query, where signed URLs keep their token, from every URL."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)
