"""Runs each file through the real preprocessor, without reading the libraries for each.

The libraries' headers are preprocessed once for all files with the same flags. Each file is then
preprocessed against empty stubs of those headers, with all their macros defined beforehand. That
takes milliseconds and yields the file's own code. header_checks.py checks that it is the same
code as the file would have had alone.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from apex_build.builder.engines.fast.analysis import declarations as scanner
from apex_build.builder.engines.fast.analysis import library as reader
from apex_build.builder.engines.fast.analysis.declarations import (
    WORD,
    Declaration,
    declarations,
    pieces,
)
from apex_build.builder.engines.fast.analysis.library import FORCED, MARKER, Library, read_library
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.nvcc.phases import SOURCE, without_arch_list
from apex_build.builder.engines.fast.run.store import ObjectStore, Request
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import File, short_hash
from apex_build.builder.includes import is_library
from apex_build.builder.workspace import Workspace

_FOLDER = "preprocessed"
_STUBS = f"{_FOLDER}/stubs"
_START, _INCLUDED = "apex_build_start", "apex_build_included"
# With these, expanded code would not compile to the same, or the checks would lack their evidence.
_UNFOLLOWED_FLAGS = (
    *("-i", "--include", "-Wp,", "-Xpreprocessor", "@", "-specs", "-finput-charset", "-fno-rtti"),
    *("-flto", "-fno-weak"),
)
_PLAIN_NAME = re.compile(r"\w[\w+-]*([./][\w+-]+)*")


def arch_of(command: Sequence[str]) -> int:
    """Return the value of __CUDA_ARCH__ in a preprocessor's command, or 0 on the host."""
    match = re.search(r"-D__CUDA_ARCH__=(\d+)", " ".join(command))
    return int(match[1]) if match else 0


@dataclass(frozen=True)
class Pass:
    """One run of the preprocessor over a file: for the host, or for one architecture."""

    command: tuple[str, ...]  # without include folders, input and output
    library_flags: tuple[str, ...]  # where the libraries are, and what is included by force
    own_flags: tuple[str, ...] = field(compare=False)  # the package's include folders

    @cached_property
    def arch(self) -> int:
        return arch_of(self.command)

    @property
    def folder(self) -> str:
        return f"{_FOLDER}/{short_hash(*self.command, *self.library_flags)}"

    @property
    def source(self) -> str:
        return f"{self.folder}/library.cpp"

    @property
    def output(self) -> str:
        """The host's pass gives a Library. The others give only their macros."""
        return f"{self.folder}/library.{'macros' if self.arch else 'json'}"


@dataclass
class Expansion:
    """A file's own code, as one pass gives it."""

    arch: int
    library: Library
    text: str = ""  # ready to compile, with #line and #pragma
    code: str = ""  # without those, and with its literals blanked
    includes: list[tuple[str, int]] = field(default_factory=list)  # library name, offset in `code`
    files: set[str] = field(default_factory=set)  # the own files that it read
    directives: list[str] = field(default_factory=list)  # #pragma and the like
    set_before_include: set[str] = field(default_factory=set)  # macros, defined or undefined
    # Each macro that it expands or tests: its directive, and the number of includes before.
    macros_used: dict[str, tuple[str, int]] = field(default_factory=dict)

    @cached_property
    def headers(self) -> frozenset[str]:
        """The library headers that the file reads when it is compiled alone."""
        return self.library.closure(name for name, _ in self.includes)

    @cached_property
    def declarations(self) -> list[Declaration]:
        return list(declarations(self.code))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.code))


class Preprocessor:
    def __init__(
        self, workspace: Workspace, compilers: Compilers, store: ObjectStore, workers: Workers
    ) -> None:
        self._workspace, self._root = workspace, workspace.root
        self._compilers = compilers
        self._write = workspace.write
        self._store = store
        self._workers = workers

    def expand(self, files: Sequence[File]) -> dict[File, list[Expansion]]:
        """Return each file's passes, the host's first. A file for which one fails is left out."""
        by_flags = {(file.is_cuda, file.flags): file for file in files}
        known = {key: self._passes(file) for key, file in by_flags.items()}
        passes = {file: known[file.is_cuda, file.flags] for file in files}
        wanted: dict[tuple[Pass, ...], dict[str, None]] = {}
        for file in (file for file in files if passes[file]):
            names = dict.fromkeys(filter(_PLAIN_NAME.fullmatch, file.includes.libraries))
            wanted.setdefault(passes[file], {}).update(names)
        libraries = self._libraries(wanted)
        for name in {name for names in wanted.values() for name in names}:
            self._write(f"{_STUBS}/{name}", f"{_INCLUDED}\n")

        ready = [file for file in files if passes[file] in libraries]
        runs = [(file, each, dump) for file in ready for each in passes[file] for dump in "DU"]
        self._workers.map(self._workers.run, [self._file_command(*run) for run in runs])
        expanded = {f: [self._read(f, p, libraries[passes[f]]) for p in passes[f]] for f in ready}
        return {file: [*filter(None, found)] for file, found in expanded.items() if all(found)}

    def _passes(self, file: File) -> tuple[Pass, ...]:
        """Ask nvcc for its preprocessor commands. Empty if one cannot be followed."""
        commands = [[self._compilers.cxx, *file.flags, "-E"]]
        if file.is_cuda:
            lines = re.findall(r"(?m)^#\$ (.* -E .*)$", self._compilers.dry_run(file))
            if any(re.search(r"[$`]", line) for line in lines):
                return ()
            words = (without_arch_list(shlex.split(line)[:-2]) for line in lines)
            commands = [[word for word in command if word != SOURCE] for command in words]
        passes = sorted(filter(None, map(self._split, commands)), key=lambda each: each.arch)
        is_distinct = len({each.arch for each in passes}) == len(commands)
        return tuple(passes) if is_distinct and passes and not passes[0].arch else ()

    def _split(self, command: list[str]) -> Pass | None:
        rest: list[str] = []
        library: list[str] = []
        own: list[str] = []
        words = iter(command)
        for word in words:
            if word == "-include" and next(words) == "cuda_runtime.h":
                library += [word, "cuda_runtime.h"]
            elif match := re.fullmatch(r"(-I|-isystem)(.*)", word):
                folder = self._workspace.portable(match[2] or next(words))
                (library if is_library(folder) else own).extend([match[1], folder])
            elif word.startswith(_UNFOLLOWED_FLAGS):
                return None
            else:
                rest.append(word)
        return Pass(tuple(rest), tuple(library), tuple(own))

    def _libraries(
        self, wanted: dict[tuple[Pass, ...], dict[str, None]]
    ) -> dict[tuple[Pass, ...], Library]:
        """Preprocess the `wanted` includes, unless that is stored, and write each pass's macros."""
        names_of: dict[Pass, dict[str, None]] = {}
        for passes, names in wanted.items():
            for each in passes:
                names_of.setdefault(each, {}).update(names)
        # The host's passes go first: while Python reads their output, g++ runs the others.
        order = sorted(names_of, key=lambda each: each.arch)
        requests = [self._library_request(each, names_of[each]) for each in order]
        restored = self._workers.pool.map(self._restore_or_run, order, requests)
        read = {
            each: headers or self._keep_library(each, request)
            for each, request, headers in zip(order, requests, restored, strict=True)
        }
        return {
            passes: self._load_library(passes, read)
            for passes in wanted
            if all(read[each] for each in passes)
        }

    def _library_request(self, each: Pass, names: Iterable[str]) -> Request:
        code = [Path(module.__file__ or "").read_bytes() for module in (scanner, reader)]
        flags = (*each.command[1:], *each.library_flags)
        includes = (f"#if __has_include(<{n}>)\n#include <{n}>\n#endif\n" for n in names)
        self._write(each.source, text := "".join(includes))
        key = self._compilers.key("-D__CUDACC__" in flags, flags, text, code)
        return Request(key, (), (each.output,), flags)

    def _restore_or_run(self, each: Pass, request: Request) -> list[str] | None:
        if not (headers := self._store.restore(request)):
            self._workers.run(_library_command(each))
        return headers

    def _keep_library(self, each: Pass, request: Request) -> list[str]:
        """Write the pass's output. Return the headers that it has read, or none if it failed."""
        if not (output := self._text(f"{each.folder}/library.ii")):
            return []
        if not each.arch:
            library = read_library(output, each.source, self._root, self._workspace.portable)
            output = json.dumps(vars(library))
        self._write(each.output, output)
        return self._store.keep(request)

    def _load_library(self, passes: Sequence[Pass], read: dict[Pass, list[str]]) -> Library:
        library = Library(**json.loads(self._text(passes[0].output)))
        for each in passes:
            macros = (
                self._text(each.output) if each.arch else "\n".join(library.definitions.values())
            )
            self._write(f"{each.folder}/macros.h", f"{macros}\n{_START}\n")
            library.definitions.update(dict.fromkeys(re.findall(r"#define (\w+)", macros), ""))
            # What only the device reads is part of CUDA's runtime, which every file gets.
            library.includes[FORCED] += (
                h for h in read[each] if not h.startswith(_FOLDER) and h not in library.includes
            )
        return library

    def _file_command(self, file: File, each: Pass, dump: str) -> list[str]:
        """`-dD` lists the macros that the file defines, and `-dU` those that it uses."""
        stubs = ["-nostdinc", "-idirafter", _STUBS, "-include", f"{each.folder}/macros.h"]
        output = ["-o", f"{each.folder}/{file.namespace}.{dump}"]
        flags = [*each.own_flags, *stubs, file.name_flag, f"-d{dump}", "-w"]
        return [*each.command, *flags, file.path, *output]

    def _read(self, file: File, each: Pass, library: Library) -> Expansion | None:
        defining, using = (self._text(f"{each.folder}/{file.namespace}.{dump}") for dump in "DU")
        if not (defining and using):
            return None
        found = Expansion(each.arch, library)
        _read_code(defining.rpartition(f"\n{_START}\n")[2], found)
        includes = 0
        for code, _, directive in pieces(using.rpartition(f"\n{_START}\n")[2]):
            includes += code.count(_INCLUDED)
            if macro := re.match(r"#(?:define|undef) (\w+)", directive):
                found.macros_used.setdefault(macro[1], (directive, includes))
        return found if all(name in library.paths for name, _ in found.includes) else None

    def _text(self, name: str) -> str:
        """Read an output. gcc deletes it if it fails."""
        return self._workspace.read(name) if (self._root / name).exists() else ""


def _library_command(each: Pass) -> list[str]:
    dump = ["-fdirectives-only", "-dM"] if each.arch else ["-dD", "-dI"]
    outputs = ["-MD", "-MF", f"{each.output}.d", "-o", f"{each.folder}/library.ii"]
    return [*each.command, *each.library_flags, *dump, each.source, *outputs]


def _read_code(output: str, found: Expansion) -> None:
    text, code, macros, library = [], [], set[str](), found.library
    file, line, size = "", 0, 0  # `line` is that of the directive before the piece
    for piece, blanked, directive in pieces(output):
        if file.startswith(_STUBS) and _INCLUDED in piece:
            found.includes.append((file.removeprefix(f"{_STUBS}/"), size))
            found.set_before_include |= macros
        elif piece.strip():
            text.append(f'#line {line + 1} "{file}"{piece}')
            code.append(blanked)
            size += len(blanked)
        line += piece.count("\n")
        if marker := MARKER.match(directive):
            file, line = marker[2], int(marker[1]) - 1
            if marker[3].startswith(" 1") and not file.startswith(_FOLDER):
                found.files.add(os.path.normpath(file))
        elif macro := re.match(r"#(define|undef) (\w+)", directive):
            name = macro[2]
            if macro[1] == "define" or name in library.definitions or name in library.predefined:
                macros.add(name)
            else:
                macros.discard(name)  # as if the file had never had it
        elif directive:
            found.directives.append(directive)
            text.append(f"{directive}\n")
    found.text, found.code = "".join(text), "".join(code)
