"""Recognises apex in one requirement or URL, and its extensions among a command's words."""

import re
from urllib.parse import unquote

from apex_build.core.profile import ALL_EXTENSIONS
from apex_build.packages.apex.revisions.history import modules
from apex_build.project.needs import Declaration

_NAMED = re.compile(r"(?i)apex\s*(?:\[[^]]*\])?\s*(?:@\s*(?P<where>.+)|(?P<version>[(<>=!~].*))?")
_ARCHIVE = re.compile(
    r"(?P<url>https?://[^/]+/.+?)/(?:-/)?(?:archive|tarball|zipball|zip|tar\.gz)/"
    r"(?:refs/(?:tags|heads)/)?(?P<ref>[^#?]+?)(?:(?:/apex-[^/]*)?\.(?:zip|tar\.gz))?(?:[#?].*)?"
)
# The ref follows @ for pip, # for poetry and Docker, and both ? and # in uv.lock.
_REPOSITORY = re.compile(
    r"(?:git\+)?(?P<url>(?:\w+://[^/]*/|[\w.-]+@[\w.-]+:)[^@#?]+?)/?"
    r"(?:@(?P<ref>[^#?]+))?(?:\?[^#]*)?(?:#(?:(?P<fragment>[^=&:]+)|.*))?"
)
_APEX_PATH = re.compile(r"(?i)(.*[/:])?apex(\.git|-\d[^/]*\.(whl|zip|tar\.gz))?/?(#.*)?")
# An option, a key of environment.yml, or another package's `name @ URL`.
_SOMETHING_ELSE = re.compile(r"-|\w+: |[\w.-]+(\[.*\])?\s*@\s*(\w+\+)?\w+:/")
_FLAG = re.compile(r"(?:^|\W)--(\w+)|\bAPEX_(\w+)=1\b")


def parse_requirement(text: str, file: str, line: int) -> Declaration | None:
    """Parse a requirement as pip takes it, without options. Return None if it is not for apex."""
    text = text.partition(";")[0].strip()
    if named := _NAMED.fullmatch(text):
        if not named["where"]:
            return Declaration(file, line, version=named["version"] or "")
        return parse_location(named["where"], file, line)
    if "/" not in text or _SOMETHING_ELSE.match(text):
        return None
    found = parse_location(text, file, line)
    is_apex = _APEX_PATH.fullmatch(found.url or found.path or "")
    return found if is_apex or re.search(r"(?i)[#&]egg=apex(?![\w-])", text) else None


def parse_location(text: str, file: str, line: int) -> Declaration:
    """Split a URL into repository and ref. Anything else is a path."""
    if text.startswith("file:") or re.search(r"\.whl($|[#?])", text):
        return Declaration(file, line, path=unquote(re.sub(r"^file:(//)?", "", text)))
    if found := _ARCHIVE.fullmatch(text):
        return Declaration(file, line, found["url"].replace("//codeload.", "//"), found["ref"])
    if (found := _REPOSITORY.fullmatch(text)) and not found["url"].endswith((".zip", ".gz")):
        return Declaration(file, line, found["url"], found["ref"] or found["fragment"])
    return Declaration(file, line, path=text)


def extensions_in(word: str) -> list[str]:
    """Return the extensions that a word such as `--cpp_ext` or `APEX_CPP_EXT=1` switches on."""
    known = {module.ext: module.ext for module in modules().values() if module.ext}
    known["all_contrib_ext"] = ALL_EXTENSIONS
    names = (flag or variable.lower() for flag, variable in _FLAG.findall(word))
    return [known[name] for name in names if name in known]
