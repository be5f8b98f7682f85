"""Generates docs/troubleshooting.md from the catalog. Run this file to update the page."""

from itertools import groupby
from pathlib import Path

from apex_build.diagnose.catalog import SECTIONS
from apex_build.diagnose.cleanup import clean
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.ranking import PATTERNS
from apex_build.diagnose.scanner import Scanner

PAGE = Path(__file__).parents[2] / "docs" / "troubleshooting.md"
MARK = "<!-- The rest is written by `python tests/support/troubleshooting.py`. -->"
_LONGEST_LIST = 12
_SHORTEST_MESSAGE = 22  # shorter phrases mean nothing without their patterns


def page():
    parts = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for title, entries in SECTIONS.items():
        parts.append(f"## {title}")
        for id, alike in groupby(sorted(entries, key=_first_of(entries)), lambda entry: entry.id):
            parts += [f"### {id}", *map(_entry, alike)]
    return "\n\n".join(parts) + "\n"


def _first_of(entries):
    return lambda entry: [each.id for each in entries].index(entry.id)


def _entry(entry):
    scanner = Scanner(PATTERNS)
    scanner.scan(clean([entry.example]), 0)
    own = tuple(match for match in scanner.matches if match.pattern in entry.patterns)
    cause, fix = entry.render(MatchContext(own, tuple(scanner.matches), {}))
    lines = [f"\n    {line.strip()}\n" if line[0] == " " else line for line in fix.split("\n")]
    advice = "\n".join(lines).replace("\n\n\n", "\n").strip("\n")
    parts = [f"```text\n{entry.example}\n```", _other_messages(entry), f"{cause} {advice}"]
    return "\n\n".join(filter(None, parts))


def _is_fragment(phrase):
    return not phrase.isascii() or phrase.endswith((":", "-", " '")) or "named apex" in phrase


def _other_messages(entry):
    phrases = dict.fromkeys(
        phrase
        for pattern in entry.patterns
        if len(pattern.phrases) <= _LONGEST_LIST and not pattern.near
        for phrase in pattern.phrases
        if len(phrase) >= _SHORTEST_MESSAGE
        and phrase not in entry.example
        and not _is_fragment(phrase)
    )
    return phrases and "Also: " + "; ".join(f"`{phrase}`" for phrase in phrases) + "."


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
