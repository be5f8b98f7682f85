"""Reads the preprocessor's output for one file: its own code, and the macros that it used."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from apex_build.builder.engines.fast.analysis.declarations import (
    WORD,
    CppDeclaration,
    declarations,
    pieces,
)
from apex_build.builder.engines.fast.analysis.header_index import MARKER, HeaderIndex
from apex_build.builder.engines.fast.units import SourceFile

FOLDER = "preprocessed"
STUBS = f"{FOLDER}/stubs"
# Words that mark, in the output, where the file begins and where it includes a library's header.
START, INCLUDED = "apex_build_start", "apex_build_included"


@dataclass
class Expansion:
    """A file's own code, as one pass gives it."""

    arch: int
    index: HeaderIndex
    text: str = ""  # ready to compile, with #line and #pragma
    code: str = ""  # without those, and with its literals blanked
    includes: list[tuple[str, int]] = field(default_factory=list)  # library name, offset in `code`
    files: set[str] = field(default_factory=set)  # the own files that it read, as gcc spells them
    directives: list[str] = field(default_factory=list)  # #pragma and the like
    set_before_include: set[str] = field(default_factory=set)  # macros, defined or undefined
    # Each macro that it expands or tests: its directive, and the number of includes before.
    macros_used: dict[str, tuple[str, int]] = field(default_factory=dict)

    @cached_property
    def headers(self) -> frozenset[str]:
        """The library headers that the file reads when it is compiled alone."""
        return self.index.closure(name for name, _ in self.includes)

    @cached_property
    def declarations(self) -> list[CppDeclaration]:
        return list(declarations(self.code))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.code))


Expanded = Mapping[SourceFile, Sequence[Expansion]]  # each file's passes, the host's first


def read_expansion(defining: str, using: str, arch: int, index: HeaderIndex) -> Expansion | None:
    """Read the outputs of `-dD` and `-dU`. None if the file includes a header that is missing."""
    found = Expansion(arch, index)
    _read_code(defining.rpartition(f"\n{START}\n")[2], found)
    includes = 0
    for code, _, directive in pieces(using.rpartition(f"\n{START}\n")[2]):
        includes += code.count(INCLUDED)
        if macro := re.match(r"#(?:define|undef) (\w+)", directive):
            found.macros_used.setdefault(macro[1], (directive, includes))
    return found if all(name in index.paths for name, _ in found.includes) else None


def _read_code(output: str, found: Expansion) -> None:
    text, code, macros, index = [], [], set[str](), found.index
    file, line, size = "", 0, 0  # `line` is that of the directive before the piece
    for piece, blanked, directive in pieces(output):
        if file.startswith(STUBS) and INCLUDED in piece:
            found.includes.append((file.removeprefix(f"{STUBS}/"), size))
            found.set_before_include |= macros
        elif piece.strip():
            text.append(f'#line {line + 1} "{file}"{piece}')
            code.append(blanked)
            size += len(blanked)
        line += piece.count("\n")
        if marker := MARKER.match(directive):
            file, line = marker[2], int(marker[1]) - 1
            if marker[3].startswith(" 1") and not file.startswith(FOLDER):
                found.files.add(file)
        elif macro := re.match(r"#(define|undef) (\w+)", directive):
            name = macro[2]
            if macro[1] == "define" or name in index.definitions or name in index.predefined:
                macros.add(name)
            else:
                macros.discard(name)  # as if the file had never had it
        elif directive:
            found.directives.append(directive)
            text.append(f"{directive}\n")
    found.text, found.code = "".join(text), "".join(code)
