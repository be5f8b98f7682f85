"""Read a log file block by block, in constant memory."""

import codecs
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import AnyStr, BinaryIO

from apex_build.core.errors import InputError
from apex_build.core.text import LOG_ENCODINGS, encoding_of

BLOCK = 1 << 18

_GZIP = b"\x1f\x8b"
_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive",
    b"\xfd7zXZ": "an xz archive",
    b"BZh9": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"%PDF": "a PDF file",
    b"\x7fELF": "a program",
}
_NEVER_IN_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def read_blocks(stream: BinaryIO, name: str) -> Iterator[str]:
    """Return the text of a plain or gzipped log, in blocks. Raise InputError if it is binary."""
    head, raw = _peek(iter(partial(stream.read, BLOCK), b""), b"")
    if head.startswith(_GZIP):
        head, raw = _peek(_gunzip(raw, name), b"")
    kind = next((kind for magic, kind in _BINARY_FORMATS.items() if head.startswith(magic)), None)
    start, text = _peek(codecs.iterdecode(raw, encoding_of(head, LOG_ENCODINGS), "replace"), "")
    sample = start.replace("\0", "")[:8192]  # NFS and log rotation leave runs of NUL in real logs
    if kind or len(_NEVER_IN_TEXT.findall(sample)) > max(3, len(sample) / 25):
        cause = f"{name} is {kind or 'binary data'}, not a log."
        raise InputError("log-unreadable", cause, "Give the log as text, plain or gzipped.")
    return _from_docker(text) if sample.lstrip().startswith('{"log":') else text


def _from_docker(blocks: Iterator[str]) -> Iterator[str]:
    """Yield what a container printed, from the records of Docker's json-file driver."""
    rest = ""
    for block in blocks:
        *records, rest = (rest[-BLOCK:] + block).split("\n")  # Docker's own are under 100 kB
        yield "".join(map(_printed, records))
    yield _printed(rest)


def _printed(record: str) -> str:
    try:
        return str(json.loads(record)["log"])
    except (ValueError, LookupError, TypeError, RecursionError):  # cut short, or no record
        return record + "\n"


def _peek(blocks: Iterator[AnyStr], empty: AnyStr) -> tuple[AnyStr, Iterator[AnyStr]]:
    """Return the first block, and all the blocks."""
    first = next(blocks, empty)
    return first, chain([first], blocks)


def _gunzip(source: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Decompress a stream. Unlike the gzip module, accept one that a killed job left unfinished."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        for packed in source:
            while packed:
                if inflater.eof:
                    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
                if text := inflater.decompress(packed, BLOCK):
                    yield text
                packed = (
                    inflater.unused_data.lstrip(b"\0") if inflater.eof else inflater.unconsumed_tail
                )
        yield inflater.flush()
    except zlib.error as error:
        raise InputError(
            "log-unreadable", f"{name} is a damaged gzip file: {error}.", "Copy the log again."
        ) from error
