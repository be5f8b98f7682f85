"""Runs each file through the real preprocessor, without reading the libraries for each.

The libraries' headers are preprocessed once for all files with the same flags. Each file is then
preprocessed against empty stubs of those headers, with all their macros defined beforehand. That
takes milliseconds and yields the file's own code. header_checks.py checks that it is the same
code as the file would have had alone.
"""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from apex_build.builder.engines.fast.analysis import declarations, header_index
from apex_build.builder.engines.fast.analysis.expansion import (
    FOLDER,
    INCLUDED,
    START,
    STUBS,
    Expansion,
    read_expansion,
)
from apex_build.builder.engines.fast.analysis.header_index import (
    FORCED,
    HeaderIndex,
    read_header_index,
)
from apex_build.builder.engines.fast.analysis.header_text import ARCH_LIST
from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.nvcc.phases import SOURCE, arch_of, without_arch_list
from apex_build.builder.engines.fast.run.store import ObjectRequest, ObjectStore
from apex_build.builder.engines.fast.run.workers import Workers
from apex_build.builder.engines.fast.units import SourceFile, short_hash
from apex_build.builder.includes import is_library
from apex_build.builder.workspace import Workspace

# Flags that rule out shortcuts: expanded code would compile differently, or could not be checked.
_UNSUPPORTED_FLAGS = (
    *("-i", "--include", "-Wp,", "-Xpreprocessor", "@", "-specs", "-finput-charset", "-fno-rtti"),
    *("-flto", "-fno-weak"),
)
_PLAIN_NAME = re.compile(r"\w[\w+-]*([./][\w+-]+)*")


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
        return f"{FOLDER}/{short_hash(*self.command, *self.library_flags)}"

    @property
    def source(self) -> str:
        return f"{self.folder}/library.cpp"

    @property
    def output(self) -> str:
        """The file that is stored: a HeaderIndex for the host, and only macros for a device."""
        return f"{self.folder}/library.{'macros' if self.arch else 'json'}"


def write_stubs(files: Sequence[SourceFile], workspace: Workspace) -> None:
    for name in {name for file in files for name in _libraries(file)}:
        workspace.write(f"{STUBS}/{name}", f"{INCLUDED}\n")


def _libraries(file: SourceFile) -> Iterable[str]:
    return filter(_PLAIN_NAME.fullmatch, file.includes.libraries)


class Preprocessor:
    def __init__(
        self, workspace: Workspace, compilers: Compilers, store: ObjectStore, workers: Workers
    ) -> None:
        self._workspace, self._root = workspace, workspace.root
        self._compilers = compilers
        self._store = store
        self._workers = workers

    def expand(self, files: Sequence[SourceFile]) -> dict[SourceFile, list[Expansion]]:
        """Return each file's passes, the host's first. A file for which one fails is left out."""
        by_flags = {(file.is_cuda, file.expansion_flags): file for file in files}
        known = {key: self._passes(file) for key, file in by_flags.items()}
        passes = {file: known[file.is_cuda, file.expansion_flags] for file in files}
        wanted: dict[tuple[Pass, ...], dict[str, None]] = {}
        for file in (file for file in files if passes[file]):
            wanted.setdefault(passes[file], {}).update(dict.fromkeys(_libraries(file)))
        indexes = self._indexes(wanted)
        ready = [file for file in files if passes[file] in indexes]
        runs = [(file, each, dump) for file in ready for each in passes[file] for dump in "DU"]
        self._workers.map(self._run, [self._file_command(*run) for run in runs])
        expanded = {f: [self._read(f, p, indexes[passes[f]]) for p in passes[f]] for f in ready}
        return {file: [*filter(None, found)] for file, found in expanded.items() if all(found)}

    def _passes(self, file: SourceFile) -> tuple[Pass, ...]:
        """Ask nvcc for its preprocessor commands. Empty if one has something unsupported."""
        commands = [[self._compilers.cxx, *file.expansion_flags, "-E"]]
        if file.is_cuda:
            lines = re.findall(r"(?m)^#\$ (.* -E .*)$", self._compilers.dry_run(*file.flags))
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
            elif word.startswith(_UNSUPPORTED_FLAGS):
                return None
            else:
                rest.append(word)
        return Pass(tuple(rest), tuple(library), tuple(own))

    def _indexes(
        self, wanted: dict[tuple[Pass, ...], dict[str, None]]
    ) -> dict[tuple[Pass, ...], HeaderIndex]:
        """Preprocess the `wanted` includes, unless that is stored, and write each pass's macros."""
        names_of: dict[Pass, dict[str, None]] = {}
        for passes, names in wanted.items():
            for each in passes:
                names_of.setdefault(each, {}).update(names)
        # The host's passes go first: while Python reads their output, g++ runs the others.
        order = sorted(names_of, key=lambda each: each.arch)
        requests = [self._index_request(each, names_of[each]) for each in order]
        restored = self._workers.pool.map(self._restore_or_run, order, requests)
        read = {
            each: headers or self._keep_index(each, request)
            for each, request, headers in zip(order, requests, restored, strict=True)
        }
        return {
            passes: self._load_index(passes, read)
            for passes in wanted
            if all(read[each] for each in passes)
        }

    def _index_request(self, each: Pass, names: Iterable[str]) -> ObjectRequest:
        # The key covers the code that makes the index, so that no release reads another's.
        code = [Path(module.__file__ or "").read_bytes() for module in (declarations, header_index)]
        flags = (*each.command[1:], *each.library_flags)
        includes = (f"#if __has_include(<{n}>)\n#include <{n}>\n#endif\n" for n in names)
        self._workspace.write(each.source, text := "".join(includes))
        key = self._compilers.key("-D__CUDACC__" in flags, flags, text, code)
        return ObjectRequest(key, (), (each.output,), flags)

    def _restore_or_run(self, each: Pass, request: ObjectRequest) -> list[str] | None:
        if not (headers := self._store.restore(request)):
            self._run(_index_command(each))
        return headers

    def _keep_index(self, each: Pass, request: ObjectRequest) -> list[str]:
        """Write the pass's output. Return the headers that it has read, or none if it failed."""
        if not (output := self._text(f"{each.folder}/library.ii")):
            return []
        if not each.arch:
            index = read_header_index(output, each.source, self._root, self._workspace.portable)
            output = json.dumps(vars(index))
        self._workspace.write(each.output, output)
        return self._store.keep(request)

    def _load_index(self, passes: Sequence[Pass], read: dict[Pass, list[str]]) -> HeaderIndex:
        index = HeaderIndex(**json.loads(self._text(passes[0].output)))
        for each in passes:
            macros = self._text(each.output) if each.arch else "\n".join(index.definitions.values())
            self._workspace.write(f"{each.folder}/macros.h", f"{macros}\n{START}\n")
            index.definitions.update(dict.fromkeys(re.findall(r"#define (\w+)", macros), ""))
            # What only the device reads is part of CUDA's runtime, which every file gets.
            index.includes[FORCED] += (
                h for h in read[each] if not h.startswith(FOLDER) and h not in index.includes
            )
        return index

    def _file_command(self, file: SourceFile, each: Pass, dump: str) -> list[str]:
        """Return how to preprocess a file, and list the macros it defines (D) or uses (U)."""
        stubs = ["-nostdinc", "-idirafter", STUBS, "-include", f"{each.folder}/macros.h"]
        output = ["-o", f"{each.folder}/{file.namespace}.{dump}"]
        flags = [*each.own_flags, *stubs, file.name_flag, f"-d{dump}", "-w"]
        return [*each.command, *flags, file.path, *output]

    def _read(self, file: SourceFile, each: Pass, index: HeaderIndex) -> Expansion | None:
        defining, using = (self._text(f"{each.folder}/{file.namespace}.{dump}") for dump in "DU")
        return read_expansion(defining, using, each.arch, index) if defining and using else None

    def _run(self, command: Sequence[str]) -> None:
        """Run a command that ends with its output, and leave none if it fails or is ended."""
        if not self._workers.run(command).ok:
            (self._root / command[-1]).unlink(missing_ok=True)

    def _text(self, name: str) -> str:
        return self._workspace.read(name) if (self._root / name).exists() else ""


def _index_command(each: Pass) -> list[str]:
    has_list = any(word.startswith(f"-D{ARCH_LIST}=") for word in each.command)
    dump = ["-fdirectives-only", "-dM"] if each.arch else ["-dD", "-dI"]
    outputs = ["-MD", "-MF", f"{each.output}.d", "-o", f"{each.folder}/library.ii"]
    if has_list and not each.arch:  # let it stand for itself, to see which code it reaches
        dump += [f"-U{ARCH_LIST}", f"-D{ARCH_LIST}={ARCH_LIST}"]
    return [*each.command, *each.library_flags, *dump, each.source, *outputs]
