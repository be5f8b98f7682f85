"""Reads a log as people save it, block by block, in constant memory."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from apex_build.core.errors import InputError

BLOCK = 1 << 18

_BOMS = {  # UTF-32's little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_GZIP = b"\x1f\x8b"
_NO_TEXT = {
    b"PK\x03\x04": "a zip archive",
    b"\xfd7zXZ": "an xz archive",
    b"BZh9": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"%PDF": "a PDF file",
    b"\x7fELF": "a program",
}
_NEVER_IN_TEXT = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


def blocks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    """Unpacked, and in an encoding that agrees with ASCII."""
    raw = _unpacked(stream, name)
    head = next(raw, b"")
    encoding = _wide_encoding(head)
    if not encoding:
        _require_text(head, name)
    source = chain([head], raw)
    return _narrowed(source, encoding) if encoding else source


def _read(stream: BinaryIO) -> Iterator[bytes]:
    """Full blocks, although a pipe may hand over a few bytes at a time."""
    block = b""
    while piece := stream.read(BLOCK - len(block)):
        block += piece
        if len(block) >= BLOCK:
            yield block
            block = b""
    if block:
        yield block


def _unpacked(stream: BinaryIO, name: str) -> Iterator[bytes]:
    raw = _read(stream)
    head = next(raw, b"")
    source = chain([head], raw)
    return _gunzipped(source, name) if head.startswith(_GZIP) else source


def _gunzipped(source: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Unlike the gzip module, this reads a file that a killed job left unfinished."""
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


def _wide_encoding(head: bytes) -> str | None:
    for bom, encoding in _BOMS.items():
        if head.startswith(bom):
            return encoding
    even, odd = head[0:4096:2], head[1:4096:2]
    if odd.count(0) > len(odd) / 2 and even.count(0) < len(even) / 20:
        return "utf-16-le"
    if even.count(0) > len(even) / 2 and odd.count(0) < len(odd) / 20:
        return "utf-16-be"
    return None


def _require_text(head: bytes, name: str) -> None:
    """NUL bytes prove nothing: NFS and log rotation leave runs of them in real logs."""
    kind = next((kind for magic, kind in _NO_TEXT.items() if head.startswith(magic)), None)
    sample = head.replace(b"\0", b"")[:8192]
    controls = len(sample) - len(sample.translate(None, _NEVER_IN_TEXT))
    if kind or controls > max(3, len(sample) / 25):
        raise InputError(
            "log-unreadable",
            f"{name} is {kind or 'binary data'}, not a log.",
            "Give the log as text, plain or gzipped.",
        )


def _narrowed(source: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    return (decoder.decode(block).encode() for block in source)
