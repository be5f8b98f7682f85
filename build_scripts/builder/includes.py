"""Finds the headers that a source file may include, without running the preprocessor."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_BLOCK_COMMENT = re.compile(r"^[ \t]*/\*.*?\*/", re.DOTALL | re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)


@dataclass
class Includes:
    """Conditions are ignored, and an include that a macro names is missed."""

    own: dict[str, str] = field(default_factory=dict)  # the source and its own headers, with text
    libraries: dict[str, None] = field(default_factory=dict)  # all other names, in order


def is_library(path: str) -> bool:
    """Tell torch's, CUDA's, Python's and the system's folders from the package's own."""
    drive, _ = os.path.splitdrive(path)  # Windows has no links in deps/
    return path.startswith(("deps/", "/usr/")) or bool(drive)


def normalize(root: Path, path: str) -> str:
    """Remove `..` from a path. After a link in the tree, it leads to the parent of the target."""
    normal = os.path.normpath(path)
    if ".." not in path or not path.startswith("src/"):
        return normal
    if os.path.realpath(root / path) == os.path.realpath(root / normal):
        return normal
    folder, name = os.path.split(root / path)
    return os.path.relpath(os.path.join(os.path.realpath(folder), name), root.resolve())


def include_scanner(root: Path, include_dirs: Sequence[str]) -> Callable[[str], Includes]:
    """Return a function that scans a source file. It reads each header once for all files."""
    own_dirs = [folder for folder in include_dirs if not is_library(folder)]

    @cache
    def read(path: str) -> tuple[str, list[tuple[str, str | None]]]:
        """Return a file's text, and each name that it includes with the own header of that name."""
        # Latin-1 maps every byte to itself, whatever the file's real encoding is.
        text, named = (root / path).read_text("latin-1").removeprefix("\xef\xbb\xbf"), []
        for quoted, angled in _INCLUDE.findall(_BLOCK_COMMENT.sub("", text)):
            name = os.fsdecode((quoted or angled).encode("latin-1"))
            folders = [os.path.dirname(path), *own_dirs] if quoted else ["", *own_dirs]
            places = (normalize(root, os.path.join(folder, name)) for folder in folders)
            named.append((name, next((p for p in places if (root / p).is_file()), None)))
        return text, named

    def scan(path: str, found: Includes) -> Includes:
        found.own[path], named = read(path)
        for name, header in named:
            if not header:
                found.libraries[name] = None
            elif header not in found.own:
                scan(header, found)
        return found

    return lambda source: scan(source, Includes())
