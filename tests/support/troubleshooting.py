"""Writes the text below each log of the troubleshooting page. Run this file to update it."""

import re
from pathlib import Path

from apex_build.diagnose.ranking import find_candidates
from apex_build.diagnose.scanner import Scanner

PAGE = Path(__file__).parents[2] / "docs/reference/troubleshooting.md"
_EXAMPLE = re.compile(r"^```text\n(.*?)\n```\n.*?(?=^```text|^##|\Z)", re.MULTILINE | re.DOTALL)
_NO_SOURCE = re.compile(r"\nRun that in the folder with the setup.py.*")
_LONGEST_LIST = 12
_SHORTEST_MESSAGE = 22  # shorter phrases mean nothing without their patterns


def examples():
    """Return each log of the page, with the diagnosis that it gets under its heading."""
    text = PAGE.read_text(encoding="utf-8")
    return [(found[1], _candidate(found).diagnosis) for found in _EXAMPLE.finditer(text)]


def page():
    return _EXAMPLE.sub(_entry, PAGE.read_text(encoding="utf-8")).rstrip() + "\n"


def _candidate(found):
    id = re.findall(r"^### (.*)", found.string[: found.start()], re.MULTILINE)[-1]
    matches = tuple(Scanner().scan([found[1]]))
    alike = [each for each in find_candidates(matches, {}) if each.diagnosis.id == id]
    assert alike, f"no {id} in {found[1]}"
    return next(each for each in alike if not each.is_aside)


def _entry(found):
    candidate, log = _candidate(found), found[1]
    cause, fix = candidate.diagnosis.render(candidate.ctx)
    fix = _NO_SOURCE.sub("", fix)
    lines = [f"\n    {line.strip()}\n" if line[0] == " " else line for line in fix.split("\n")]
    advice = "\n".join(lines).replace("\n\n\n", "\n").strip("\n")
    parts = [f"```text\n{log}\n```", _other_messages(candidate.diagnosis, log), f"{cause} {advice}"]
    return "\n\n".join(filter(None, parts)) + "\n\n"


def _is_fragment(phrase):
    return not phrase.isascii() or phrase.endswith((":", "-", " '")) or "named apex" in phrase


def _other_messages(entry, log):
    phrases = dict.fromkeys(
        phrase
        for pattern in entry.patterns
        if len(pattern.phrases) <= _LONGEST_LIST and not pattern.near
        for phrase in pattern.phrases
        if len(phrase) >= _SHORTEST_MESSAGE and phrase not in log and not _is_fragment(phrase)
    )
    return phrases and "Also: " + "; ".join(f"`{phrase}`" for phrase in phrases) + "."


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
