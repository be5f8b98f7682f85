"""Tell from an installer's lines where a package came from, as `apex-build install` takes it."""

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from apex_build.diagnose.patterns import Match, Pattern

# A name alone proves nothing: on an index it may be an unrelated package's.
_PATTERNS = (
    Pattern(
        ".tar.gz",
        after=r"Collecting(?!https?:)(?:(?!Collecting)[^@]){1,200}?(?:Downloading|Using cached)"
        r"(?:http[^(]*/)?(?P<sdist>(?:(?!Collecting)[\w.-])+?)-(?P<version>\d[\w.]*)",
        hint=True,
    ),
    Pattern("Failed to build '", "and build '", then=r"(?P<sdist>[\w.-]+)==(?P<version>[\w.]+)'"),
    Pattern("git+", after=r"Collecting(?:[\w.-]+@)?|from|build '[\w.-]+@", hint=True),
    Pattern("Processing", "Obtaining", then=r"[./]|[A-Za-z]:/|(?:[\w.-]+ from)? file:", hint=True),
    Pattern("@ file:", after=r"build '[\w.-]+"),
    Pattern("setup.py', line", hint=True),
)
_PLACE = re.compile(
    r"(?P<url>git\+(?:https?|ssh)://[^\s`]+)"
    r"|(?:Processing |file://(?:/(?=\w:))?)(?P<folder>(?:[./]|\w:)[^`]*?)(?: \(from|`|$)"
    r"|File \"(?P<tree>(?:/|\w:)[^\"]*)[/\\]setup\.py\""
)
_NO_SOURCE = re.compile(r"\.whl$|\.\.\.$|\bpip-(?:install|req-build|build)-|/(?:sdists|git)-v\d")


def origin_of(name: str | None, error: Match, matches: Sequence[Match]) -> str | None:
    """Return a requirement, a git URL or a folder: the one with this name, else the only one."""
    found = dict(_origins([m for m in matches if m.pattern in _PATTERNS]))
    for what, words in found.items():
        if name and canonicalize_name(name) in words:
            return what
    # pip unpacks into pip-install-* what it was given by name, and that name has no origin here.
    places = [what for what in found if "==" not in what and b"pip-install-" not in error.above]
    return places[0] if len(places) == 1 else None


def _origins(matches: Sequence[Match]) -> Iterator[tuple[str, list[str]]]:
    """Yield each source, with the names that it may stand for."""
    for match in matches:
        if sdist := match.facts.get("sdist"):
            name = canonicalize_name(sdist)
            yield f"{name}=={match.facts['version']}", [name]
        elif (place := _PLACE.search(match.text)) and not _NO_SOURCE.search(place[0]):
            words = re.findall(r"[\w-]+", match.text)
            yield place[place.lastindex or 0], [*map(canonicalize_name, words)]
