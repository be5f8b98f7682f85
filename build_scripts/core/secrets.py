"""Keeps the values of variables out of what is stored and shown.

What is stored gets a value's digest. What is shown or logged goes through `mask`, since setup.py
may print a value, or make a compiler flag of it.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import lru_cache

from apex_build.core.urls import redact

_CREDENTIAL = re.compile(
    r"(?i)TOKEN(?!IZ)|SECRET|PASS|PWD|CRED|KEY|AUTH|LOGIN|COOKIE|SESSION|PRIVATE|LICEN[CS]E"
    r"|SIGNATURE|(?<![A-Z])(PAT|PIN|PW|OTP)(?![A-Z])"
)
_NUMBER = r"(sm_)?\d{1,4}(\.\d{1,3}){0,3}[af]?(\+PTX)?"
_WORD = r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}"
_FLAG = rf"--?[A-Za-z][A-Za-z_-]{{0,30}}\d?(=({_NUMBER}|{_WORD}|c\+\+\d\d))?"
_PLAIN = re.compile(rf"{_WORD}|(({_NUMBER}|{_FLAG})([ ,;]+|\Z))*")
# These are everywhere in a log, so masking them would garble it, and give them away.
_UNMASKABLE = re.compile(r"(?is).{0,3}|true|false")
_ESCAPES = r"""[\\'"$]{0,8}"""  # what a shell, ninja, C or JSON puts before a special character
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

_hidden: list[str] = []  # each NAME=VALUE


def is_plain(name: str, value: str) -> bool:
    """Tell whether a value is plainly no secret: one simple word, or short numbers and flags."""
    return bool(_PLAIN.fullmatch(value)) and not _CREDENTIAL.search(f"{name} {value}")


def digest(value: str) -> str:
    return f"sha256:{hashlib.sha256(os.fsencode(value)).hexdigest()}"


def hide(name: str, value: str) -> None:
    """Have `mask` replace this value from now on, unless it is plain."""
    if not is_plain(name, value) and f"{name}={value}" not in _hidden:
        _hidden.append(f"{name}={value}")


def mask(text: str, variables: Iterable[str] = ()) -> str:
    """Put ${NAME} for each hidden value and those of `variables`, and drop the logins of URLs."""
    if every := (*_hidden, *variables):
        pattern, masks = _search_for(every)
        text = pattern.sub(lambda found: masks[(found.lastindex or 1) - 1], text)
    return redact(text)


def with_digests(variables: Iterable[str]) -> tuple[str, ...]:
    """Turn each NAME=VALUE into NAME=DIGEST, unless it is that already."""
    pairs = (each.partition("=") for each in variables)
    return tuple(
        f"{n}={value if _DIGEST.fullmatch(value) else digest(value)}" for n, _, value in pairs
    )


def names_of(variables: Iterable[str]) -> tuple[str, ...]:
    return tuple(each.partition("=")[0] for each in variables)


@lru_cache(maxsize=16)
def _search_for(variables: tuple[str, ...]) -> tuple[re.Pattern[str], list[str]]:
    """Return a pattern with a group for each secret, longest first, and each group's mask.

    Each word of a value is a secret too: setup.py splits flags, and a log is written by lines.
    """
    masks = {}
    for name, _, value in (each.partition("=") for each in variables):
        masks[f"${{{name}}}"] = f"${{{name}}}"  # text may be masked twice
        for part in (value, *(word.strip("'\"") for word in value.split())):
            if not (is_plain(name, part) or _UNMASKABLE.fullmatch(part)):
                masks[part] = f"${{{name}}}"
    parts = sorted(masks, key=len, reverse=True)
    return re.compile("|".join(f"({_however_quoted(p)})" for p in parts)), [masks[p] for p in parts]


def _however_quoted(text: str) -> str:
    rest = re.sub(r"\W", lambda special: _ESCAPES + re.escape(special[0]), text[1:])
    return re.escape(text[0]) + rest
