"""Reads a source file together with the headers that it includes from its own tree."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apex_build.source.content import submodule_paths

_COMMENT_OR_LITERAL = re.compile(
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)"""
    r"""|R"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)\n", re.MULTILINE)
_HEADER = re.compile(r"""\s*(?:"([^"]+)"|<([^>]+)>)""")
_BRANCH_ENDS = ("else", "elif", "endif")
MAX_CHARACTERS = 4_000_000


@dataclass
class Flattened:
    """A source without comments. Local headers are inlined, and `#line` keeps every position."""

    body: list[str] = field(default_factory=list)  # all but the includes of other libraries
    directives: list[str] = field(default_factory=list)  # those includes, and what steers them
    code: list[str] = field(default_factory=list)  # all but the directives
    macros: set[str] = field(default_factory=set)  # defined or undefined
    libraries: set[str] = field(default_factory=set)  # the headers that were not inlined
    files: set[str] = field(default_factory=set)
    complete: bool = True  # False if an include could not be followed
    size: int = 0

    @property
    def text(self) -> str:
        return "".join(self.body)

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self.body + self.directives).encode("latin-1")).hexdigest()


def flatten(root: Path, source: str, include_dirs: Sequence[str]) -> Flattened:
    reader = _Reader(root, include_dirs)
    reader.read(source, ())
    return reader.result


def without_literals(code: str) -> str:
    return _COMMENT_OR_LITERAL.sub('""', code)


class _Reader:
    def __init__(self, root: Path, include_dirs: Sequence[str]) -> None:
        self._root = root
        self._include_dirs = include_dirs
        self._submodules = tuple(f"src/{path}/" for path in submodule_paths(root / "src"))
        self.result = Flattened()

    def read(self, path: str, parents: tuple[str, ...]) -> None:
        # Latin-1 maps every byte to itself, whatever the file's real encoding is.
        text = (self._root / path).read_text(encoding="latin-1").removeprefix("\xef\xbb\xbf")
        text = _COMMENT_OR_LITERAL.sub(_blank_comment, text) + "\n"
        self.result.files.add(path)
        self.result.size += len(text)
        once = re.search(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", text, re.MULTILINE)
        if once:
            guard = f"APEX_BUILD_ONCE_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
            self.result.macros.add(guard)
            self._add_to_both(f"#ifndef {guard}\n#define {guard}\n")
        self._resume(path, 1)
        for code, directive, next_line in _pieces(text):
            self.result.body.append(code)
            self.result.code.append(code)
            if directive and self._take(directive, (*parents, path)):
                self._resume(path, next_line)
        if once:
            self._add_to_both("#endif\n")

    def _take(self, directive: re.Match[str], stack: tuple[str, ...]) -> bool:
        """Handle one directive, and say whether the line count must be set right after it."""
        name, rest = directive.groups()
        if name.startswith("include"):
            self._include(directive[0], rest, stack)
            return True
        if name == "pragma":
            self.result.body.append("\n" if rest.strip() == "once" else directive[0])
            return False
        if name in ("define", "undef"):
            self.result.macros.update(re.findall(r"\w+", rest)[:1])
        self._add_to_both(directive[0])
        return name in _BRANCH_ENDS  # a skipped branch skips its `#line` too

    def _include(self, line: str, rest: str, stack: tuple[str, ...]) -> None:
        header = _HEADER.match(rest)
        if not header or self.result.size > MAX_CHARACTERS:
            self.result.complete = False
            return
        beside = [os.path.dirname(stack[-1])] if header[1] else []
        name = header[1] or header[2]
        places = (os.path.normpath(os.path.join(d, name)) for d in (*beside, *self._include_dirs))
        found = next((place for place in places if (self._root / place).is_file()), None)
        if found and self._is_local(found):
            if found not in stack:
                self.read(found, stack)
        else:
            self.result.libraries.add(name)
            self.result.directives.append(line)

    def _is_local(self, path: str) -> bool:
        name = path.replace(os.sep, "/")
        return name.startswith("src/") and not name.startswith(self._submodules)

    def _resume(self, path: str, line: int) -> None:
        escaped = re.sub(r'["\\]', r"\\\g<0>", os.fsencode(path).decode("latin-1"))
        self._add_to_both(f'#line {line} "{escaped}"\n')

    def _add_to_both(self, text: str) -> None:
        self.result.body.append(text)
        self.result.directives.append(text)


def _pieces(text: str) -> Iterator[tuple[str, re.Match[str] | None, int]]:
    """Runs of code, each with the directive that ends it and the number of the line after that."""
    position, line = 0, 1
    for directive in _DIRECTIVE.finditer(text):
        line += text.count("\n", position, directive.end())
        yield text[position : directive.start()], directive, line
        position = directive.end()
    yield text[position:], None, line


def _blank_comment(match: re.Match[str]) -> str:
    """Spaces keep the columns. Escaped line ends keep the lines, and a directive in one piece."""
    comment = match["comment"]
    if not comment:
        return match[0]
    last_line = comment.rpartition("\n")[2]
    return " \\\n" * comment.count("\n") + ("" if comment[1] == "/" else " " * len(last_line))
