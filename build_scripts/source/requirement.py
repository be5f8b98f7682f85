"""Reads a source that is written as for pip: `NAME @ git+URL@REF#subdirectory=PATH`."""

import os
import posixpath
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from apex_build.core.errors import InputError
from apex_build.core.urls import is_mistyped, is_url

# https://pip.pypa.io/en/stable/topics/vcs-support/
_REQUIREMENT = re.compile(
    r"""(?:(?:-e|--editable)[ =]+)? (?:[\w.-]+(?:\[[\w, -]*\])?\ *@\ *(?=git\+))?
    (?P<git>git\+)? (?P<url>.+?)
    (?:\#(?P<fragment>(?:egg|subdirectory)=[^@\s]*))? (?:\ +;[^@]*)?""",
    re.VERBOSE,
)
_WITH_SUBDIRECTORY = re.compile(r"(.*)#(?:egg=[^&]*&)?subdirectory=([^&@]*)(?:&egg=[^&@]*)?")
_WITH_REF = re.compile(r"((?:\w+://[^/]*/|[\w.-]+@[\w.-]+:)[^?#]*)@([^@?#]*)(\?[^@]*)?")


def split_requirement(text: str) -> tuple[str, str | None]:
    """Split pip's `[NAME @] git+URL[@REF][#egg=NAME]` into URL and ref. Other text stays whole.

    Without `git+`, only `.git@REF` names a ref. A `#subdirectory=` stays with the URL.
    """
    parts = _REQUIREMENT.fullmatch(text.strip())
    if not parts or not is_url(url := parts["url"]):
        return text, None
    subdirectory = split_subdirectory(f"#{parts['fragment']}")[1]
    repository, ref = split_ref(url)
    # The last @ may also end a mistyped login, or be in the name of a folder.
    is_folder = url.startswith("file://") and os.path.isdir(unquote(url.removeprefix("file://")))
    has_suffix = repository.partition("?")[0].rstrip("/").endswith(".git")
    is_ref = has_suffix or (parts["git"] and not is_mistyped(url))
    url, ref = (repository, ref) if is_ref and not is_folder else (url, None)
    return with_subdirectory(url, subdirectory), ref


def split_subdirectory(source: str) -> tuple[str, str]:
    """Split `SOURCE#subdirectory=PATH`. The path is "" for the source's top."""
    if not (found := _WITH_SUBDIRECTORY.fullmatch(source)):
        return source, ""
    path = posixpath.normpath(unquote(found[2]).replace("\\", "/"))
    if re.match(r"/|\w:|\.\.(/|$)", path):
        cause = f"#subdirectory={path} leads out of the source."
        raise InputError("source-missing", cause, "Give a path from the source's top folder.")
    return found[1], "" if path == "." else path


def with_subdirectory(source: str, path: str) -> str:
    return source if path in ("", ".") else f"{source}#subdirectory={quote(path)}"


def split_ref(url: str) -> tuple[str, str | None]:
    """Split a repository's URL at the last @ of its path, as pip does."""
    if not (found := _WITH_REF.fullmatch(url)) or found[2].endswith(".git"):
        return url, None
    return found[1] + (found[3] or ""), unquote(found[2])


def with_ref_apart(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with the ref that `source` names moved to `ref`."""
    if not isinstance(source := options.get("source"), str):
        return dict(options)
    url, ref = split_requirement(source)
    if ref is None:
        return {**options, "source": url}
    if options.get("ref") not in (None, ref):
        cause = f"The source's URL ends in @{ref}, and the ref is {options['ref']}."
        raise InputError("usage", cause, "Leave one of them out.")
    return {**options, "source": url, "ref": ref}
