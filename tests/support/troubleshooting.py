"""Makes the messages of docs/troubleshooting.md from the diagnoses. Run this file to update it."""

from itertools import groupby
from pathlib import Path

from apex_build.apex.diagnose.case import Case
from apex_build.apex.diagnose.catalog import SECTIONS
from apex_build.apex.diagnose.cleanup import clean
from apex_build.apex.diagnose.ranking import SIGNS
from apex_build.apex.diagnose.scanner import Scanner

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
    scanner = Scanner(SIGNS)
    scanner.scan(clean([entry.example]), 0)
    own = tuple(sighting for sighting in scanner.sightings if sighting.sign in entry.signs)
    cause, fix = entry.words(Case(own, tuple(scanner.sightings), {}))
    lines = [f"\n    {line.strip()}\n" if line[0] == " " else line for line in fix.split("\n")]
    advice = "\n".join(lines).replace("\n\n\n", "\n").strip("\n")
    parts = [f"```text\n{entry.example}\n```", _other_messages(entry), f"{cause} {advice}"]
    return "\n\n".join(filter(None, parts))


def _is_fragment(phrase):
    return not phrase.isascii() or phrase.endswith((":", "-", " '")) or "named apex" in phrase


def _other_messages(entry):
    phrases = dict.fromkeys(
        phrase
        for sign in entry.signs
        if len(sign.phrases) <= _LONGEST_LIST and not sign.near
        for phrase in sign.phrases
        if len(phrase) >= _SHORTEST_MESSAGE
        and phrase not in entry.example
        and not _is_fragment(phrase)
    )
    return phrases and "Also: " + "; ".join(f"`{phrase}`" for phrase in phrases) + "."


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
