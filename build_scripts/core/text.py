"""Decoding users' files, redacting credentials, and plurals."""

from collections.abc import Sequence

from apex_build.core.urls import redact as redact

FILE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
LOG_ENCODINGS = (*FILE_ENCODINGS, "gb18030")  # as a Chinese Windows writes them


def encoding_of(data: bytes, candidates: Sequence[str] = FILE_ENCODINGS) -> str:
    """Tell the encoding of a user's patch, matrix or log from its first bytes."""
    import chardet

    found = chardet.detect(data, include_encodings=candidates, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def roughly(seconds: int) -> str:
    """Put an estimate into words that claim no more precision than it has."""
    minutes = round(seconds / 60)
    if minutes < 2:
        return "roughly a minute" if minutes else f"roughly {5 * round(seconds / 5)} seconds"
    if minutes < 120:
        return f"roughly {minutes if minutes < 15 else 5 * round(minutes / 5)} minutes"
    return f"roughly {round(minutes / 60)} hours"
