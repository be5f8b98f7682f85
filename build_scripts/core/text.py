"""Decoding users' files, redacting credentials, and plurals."""

import codecs
import re
from collections.abc import Iterable, Iterator

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]+)\?[^\s'\"]*")
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode a file that is in any form of Unicode, without its BOM."""
    return data.decode(_encoding(data) or "utf-8", errors)


def decode_stream(blocks: Iterable[bytes]) -> Iterator[str]:
    """Decode a log, which may also be in a Windows code page. Invalid bytes become U+FFFD."""
    decoder = None
    for block in blocks:
        if not decoder and (encoding := _encoding(block, "gb18030", "cp1252")):
            decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield decoder.decode(block) if decoder else block.decode(errors="replace")


def _encoding(data: bytes, *code_pages: str) -> str | None:
    """Ask chardet for the encoding. Return None for plain ASCII, which spares the import."""
    if data.isascii() and b"\0" not in data:
        return None
    import chardet

    # Leave out what misleads it: holes of NULs, and long ASCII runs around a few Chinese words.
    sample = re.sub(rb"\0{8,}", b"", data)
    sample = sample if b"\0" in sample else re.sub(rb"([\t-~]{8})[\t-~]+", rb"\1", sample)
    allowed = ("ascii", *_UNICODE, *code_pages)
    found = chardet.detect(sample, include_encodings=allowed, no_match_encoding="utf-8")["encoding"]
    return None if found == "ascii" else found or "utf-8"


def redact(text: str) -> str:
    """Drop `user:password@` and the query, where signed URLs keep their token, from every URL."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)
