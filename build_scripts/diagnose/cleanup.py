"""Remove what terminals, launchers, CI systems and forums add to the lines of a log."""

import re
from collections.abc import Iterable, Iterator

# Web pages and chat tools drop the escape character itself, or show a stand-in for it.
_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]{0,40}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\(B)")
_STAND_INS = ("\ufffd[".encode(), "\u241b[".encode(), b"^[[")
# This is tried on every line, so each alternative begins with a character that rules most out.
_PREFIX = rb"""(?:
    \d(?: \d\d\d[-/]\d\d[-/]\d\d[T ][\d:.,+-]+Z?              # a CI system's time
          (?:[ ]\d\d[OE][ +])?                                # and GitLab's stream
        | \d:\d\d:[\d.]+[ ]
        | (?:\.\d\d\d|\d\.\d\d|\d\d+\.\d)[ ]                  # docker's summary
        | \d*(?:\.\d+\.\d+\.\d+)?:[ ] )                       # srun --label, pdsh
  | \[(?: rank|default|pod/|std|\d+[-,:] )[\w/.,:+ -]*\]:?(?:<std...>:)?  # launchers, kubectl, uv
  | >[> ]*                                                    # Markdown
  | \#\d+[ ]\d+\.\d+[ ]                                       # docker build
  | \(\w*[ ]?pid=\d+[^)\n]*\)                                 # Ray, vLLM
  | E[ ][ ][ ]                                                # pytest
  | [a-z](?: [\w.-]{1,64}[ ][ ]*\|(?![^ \n])                  # docker compose
        | (?!ython)[a-z\d-]{1,64}:[ ]                         # pdsh, and so DeepSpeed
          (?: (?<=\d:[ ]) | (?<=localhost:[ ]) | (?<=master:[ ]) ) )
)"""
_PREFIXES = re.compile(rb"\n[ ]?%s(?:[ ]?%s){0,4}" % (_PREFIX, _PREFIX), re.VERBOSE)
# `gh run view --log` puts the names of the job and the step before the time.
_JOB_AND_STEP = re.compile(rb"\n[^\t\n]+\t[^\t\n]+\t(?=\d{4}-\d\d-\d\dT)")
# A worker's error may follow tqdm's bar at once. Other bars go only where they are redrawn.
_BAR = rb"""(?:
    [^\r\n%]{0,120}%\|[^|\r\n]{0,900}\|
    (?:[ ]*[\d.]+[kMG]?/[\d.]+[kMG]?)? (?:[ ]\[\d[^]\r\n]{0,300}\])?
  | (?![^\r\n]*rror) (?:[^\r\n%]{0,120}\d%|[ ]*\d+(?:/\d+[ ]|it[ ])) [^\r\n]{0,300}(?=\r)
)"""
_FIRST_BAR = re.compile(rb"\n(?=[^\r\n]*\r)%s(?=\r)" % _BAR, re.VERBOSE)
_LATER_BAR = re.compile(rb"\r%s" % _BAR, re.VERBOSE)
_TYPOGRAPHY = {
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u00a0\u3000\u2502", " "),  # the last is the side of rich's boxes
    **dict.fromkeys("\ufeff\u200b", ""),
    "\uff1a": ":",
}


def clean(blocks: Iterable[str]) -> Iterator[bytes]:
    """Yield the log as UTF-8 without colours, progress bars and line prefixes.

    It starts with one added newline. Every other is the log's own, so counting them gives line
    numbers. A lone carriage return ends a line only in a log that has no line feed.
    """
    rest, old_mac = b"\n", True
    for block in map(_without_typography, blocks):
        old_mac = old_mac and b"\n" not in block
        text = rest + (block.replace(b"\r", b"\n") if old_mac else block)
        cut = _safe_cut(text)
        rest = text[cut:]
        yield _clean_block(text[:cut])
    yield _clean_block(rest)


def _safe_cut(text: bytes) -> int:
    """Return where to end a block so that no prefix, colour code or character is split."""
    floor = max(0, len(text) - 4096)
    for mark in (b"\n", b"\r", b"\x1b", b" "):
        if (cut := text.rfind(mark, floor)) >= 0:
            return cut
    return len(text)


def _clean_block(text: bytes) -> bytes:
    text = text.replace(b"\0", b"")
    for stand_in in _STAND_INS:
        if stand_in[:1] in text:
            text = text.replace(stand_in, b"\x1b[")
    if b"\x1b" in text:
        text = _ESCAPES.sub(b"", text)
    if b"\\" in text:  # a message inside a repr() or JSON
        text = text.replace(b"\\'", b"'").replace(b'\\"', b'"')
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").removesuffix(b"\r")
    if b"\r" in text:
        text = _LATER_BAR.sub(b"", _FIRST_BAR.sub(b"\n", text)).replace(b"\n\r", b"\n")
    if b"\t" in text:
        text = _JOB_AND_STEP.sub(b"\n", text)
    return _PREFIXES.sub(b"\n", text)


def _without_typography(text: str) -> bytes:
    for fancy, plain in _TYPOGRAPHY.items():
        if fancy in text:  # much quicker than a replace that finds nothing
            text = text.replace(fancy, plain)
    return text.encode(errors="replace")
