"""Finds the headers that a source file may include, without running the preprocessor."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_BLOCK_COMMENT = re.compile(r"^[ \t]*/\*.*?\*/", re.DOTALL | re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
# The header that __has_include asks for. It is empty if a macro names it.
PROBE = re.compile(rb'__has_include\w*\s*\(\s*(?:[<"]([^>"\n]+))?')
# `#define FMT_HAS_INCLUDE(x) __has_include(x)`, or `0` for a compiler that lacks it.
_PROBE_ALIAS = re.compile(rb"(?m)define +\w*_HAS_INCLUDE\((\w+)\) +(__has_include\(\1\)|0)\s*$")
# After this, an include may be one that the compiler does not see.
_DOUBT = re.compile(r'/\*|R"|^[ \t]*#[ \t]*(el|if(?!ndef (\w+)\s+#\s*define \2\s*$))', re.MULTILINE)


@dataclass
class Includes:
    """Conditions are ignored, and an include that a macro names is missed."""

    own: dict[str, str] = field(default_factory=dict)  # the source and its own headers, with text
    libraries: dict[str, None] = field(default_factory=dict)  # all other names, in order
    certain: set[str] = field(default_factory=set)  # those of them that come before any condition


def is_torch(header: str) -> bool:
    return header.startswith(("ATen/", "torch/", "c10/", "TH/", "THC/"))


def is_library(path: str) -> bool:
    """Tell torch's, CUDA's, Python's and the system's folders from the package's own."""
    drive, _ = os.path.splitdrive(path)  # Windows has no links in deps/
    return path.startswith(("deps/", "/usr/")) or bool(drive)


def without_probe_aliases(code: bytes) -> bytes:
    """Write `__has_include` in place of a macro that stands for it, and drop that macro."""
    return _PROBE_ALIAS.sub(b"", code).replace(b"_HAS_INCLUDE", b"__has_include")


def held_by(folder: Path, headers: Iterable[str]) -> list[str]:
    """Return the headers that an include folder has. It is listed first, as most are not there."""
    present = {path.name for path in folder.glob("*")}
    return [h for h in headers if h.partition("/")[0] in present and (folder / h).exists()]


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
    def read(path: str) -> tuple[str, list[tuple[str, str | None, bool]]]:
        """Return a file's text, and each include: its name, own header, and whether it is sure."""
        # Latin-1 maps every byte to itself, whatever the file's real encoding is.
        text, named = (root / path).read_text("latin-1").removeprefix("\xef\xbb\xbf"), []
        doubt = _DOUBT.search(code := _BLOCK_COMMENT.sub("", text))
        for line in _INCLUDE.finditer(code):
            name = os.fsdecode((line[1] or line[2]).encode("latin-1"))
            folders = [os.path.dirname(path), *own_dirs] if line[1] else ["", *own_dirs]
            places = (normalize(root, os.path.join(folder, name)) for folder in folders)
            header = next((place for place in places if (root / place).is_file()), None)
            named.append((name, header, not doubt or line.end() <= doubt.start()))
        return text, named

    def scan(path: str, found: Includes, is_reached: bool) -> Includes:
        found.own[path], named = read(path)
        for name, header, is_sure in named:
            if not header:
                found.libraries[name] = None
                found.certain.update([name] * (is_reached and is_sure))
            elif header not in found.own:
                scan(header, found, is_reached and is_sure)
        return found

    return lambda source: scan(source, Includes(), True)
