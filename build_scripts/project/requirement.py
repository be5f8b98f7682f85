"""Recognises a package in one requirement or URL."""

import re
from urllib.parse import unquote

from apex_build.core.urls import is_url
from apex_build.project.needs import Declaration, Wanted
from apex_build.source.requirement import split_ref

_AFTER_NAME = r"\s*(?:\[[^]]*\])?\s*(?:@\s*(?P<where>.+)|(?P<version>[(<>=!~].*))?"
_AFTER_NAME_IN_PATH = r"(?i:\.git|-\d[^/]*\.(whl|zip|tar\.gz))?/?(#.*)?"
# GitHub's URL ends in the ref. GitLab's has a file's name after it.
_ARCHIVE = re.compile(
    r"(?P<url>https?://[^/]+/.+?)/(?P<gitlab>-/)?(?:archive|tarball|zipball|zip|tar\.gz)/"
    r"(?:refs/(?:tags|heads)/)?(?P<ref>[^#?]+?)"
    r"(?:(?(gitlab)(?:/[^/]*)?)\.(?:zip|tar\.gz))?(?:[#?].*)?"
)
# An option, a key of environment.yml, or another package's `name @ URL`.
_SOMETHING_ELSE = re.compile(r"-|\w+: |[\w.-]+(\[.*\])?\s*@\s*(\w+\+)?\w+:/")


def without_options(line: str) -> str:
    """Return the requirement in a line of a requirements file."""
    return " ".join(
        re.split(r"\s-[-A-Za-z]", re.sub(r"^(-e|--editable)[ =]*", "", line))[0].split()
    )


def parse_requirement(text: str, wanted: Wanted, file: str, line: int) -> Declaration | None:
    """Parse a requirement as pip takes it, without options. Return None for another package's."""
    text, name = text.partition(";")[0].strip(), wanted.pattern
    if named := re.fullmatch(name + _AFTER_NAME, text):
        if not named["where"]:
            return Declaration(file, line, version=named["version"] or "")
        return parse_location(named["where"], file, line)
    if "/" not in text or _SOMETHING_ELSE.match(text):
        return None
    found = parse_location(text, file, line)
    is_named = re.fullmatch(f"(.*[/:])?{name}{_AFTER_NAME_IN_PATH}", found.url or found.path or "")
    return found if is_named or re.search(rf"[#&]egg={name}(?![\w.-])", text) else None


def parse_location(text: str, file: str, line: int) -> Declaration:
    """Split a URL into repository and ref. Anything else is a path."""
    if text.startswith("file:") or re.search(r"\.whl($|[#?])", text):
        return Declaration(file, line, path=unquote(re.sub(r"^file:(//)?", "", text)))
    if found := _ARCHIVE.fullmatch(text):
        return Declaration(file, line, found["url"].replace("//codeload.", "//"), found["ref"])
    address, _, fragment = text.removeprefix("git+").partition("#")
    url, ref = split_ref(address.partition("?")[0])
    if not is_url(url) or url.endswith((".zip", ".gz")):
        return Declaration(file, line, path=text)
    # poetry, Docker and uv.lock put the ref after #.
    ref = ref or ("" if re.search("[=&:]", fragment) else fragment)
    return Declaration(file, line, url.removesuffix("/"), ref or None)
