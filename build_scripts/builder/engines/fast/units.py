"""Decides which source files are compiled together."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from apex_build.builder.includes import Includes, include_scanner, is_torch
from apex_build.builder.recipe import Module, Recipe

# Larger units would need more memory, and make a change to one file cost more.
MAX_FILES_PER_UNIT = 24
NAMESPACE_PREFIX = "apex_build_file_"
NAMESPACE = re.compile(rf"{NAMESPACE_PREFIX}[0-9a-f]{{8}}")
# Objects v1 has these for each CompileMode: through `folder`, they are in every key.
_FOLDER_NAMES = ("merged", "slim", "plain")
_DEBUG = "-g"


class CompileMode(IntEnum):
    """How a file is compiled, the quickest first."""

    JOINED = 0  # with other files, and slim headers
    ALONE = 1  # by itself, with slim headers
    PLAIN = 2  # as setup.py would

    @property
    def slower(self) -> "CompileMode":
        return CompileMode(self + 1)


class ModeChoice(NamedTuple):
    mode: CompileMode
    reason: str  # why no quicker mode will do


@dataclass(frozen=True, eq=False)
class SourceFile:
    """One source of one module. A path that two modules compile gives two of these."""

    module: Module
    path: str
    includes: Includes
    borrowed_flags: tuple[str, ...] = ()  # for the shortcuts: see include_folders.py

    @property
    def name(self) -> str:
        """Its path in the user's tree."""
        return self.path.removeprefix("src/")

    @property
    def is_cuda(self) -> bool:
        return self.path.endswith(".cu")

    @property
    def batch(self) -> str:
        """Files are joined only within one --ext, so that one more changes no other's units.

        cpp_ext counts as cuda_ext, since the two are built together.
        """
        return "cuda_ext" if self.module.extension == "cpp_ext" else self.module.extension

    @cached_property
    def uses_torch(self) -> bool:
        return any(map(is_torch, self.includes.libraries))

    @cached_property
    def own_bytes(self) -> int:
        return sum(map(len, self.includes.own.values()))

    @cached_property
    def namespace(self) -> str:
        return NAMESPACE_PREFIX + short_hash(self.module.name, self.path)

    @property
    def include_dirs(self) -> list[str]:
        return _include_dirs(self.module, self.path)

    @property
    def name_flag(self) -> str:
        return f"-DTORCH_EXTENSION_NAME={self.module.name.rpartition('.')[2]}"

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """torch's flags, without `name_flag`, the host compiler's path and Python's `-g`."""
        flags = list(self.module.nvcc_flags if self.is_cuda else self.module.cxx_flags)
        if "-ccbin" in flags:
            del flags[flags.index("-ccbin") : flags.index("-ccbin") + 2]
        keeps_debug = self.is_cuda or _DEBUG in self.module.own_flags
        return tuple(f for f in flags if f != self.name_flag and (keeps_debug or f != _DEBUG))

    @cached_property
    def shortcut_flags(self) -> tuple[str, ...]:
        """The flags for its expanded code, which includes none of the package's own headers."""
        return self.borrowed_flags or tuple(f for f in self.flags if not f.startswith("-Isrc"))

    @cached_property
    def expansion_flags(self) -> tuple[str, ...]:
        """The flags with which it is preprocessed for the shortcuts."""
        own = (flag for flag in self.flags if flag.startswith("-Isrc"))
        return (*own, *self.borrowed_flags) if self.borrowed_flags else self.flags

    @cached_property
    def flag_set(self) -> tuple[frozenset[str], tuple[str, ...]]:
        """Its -gencode flags, in any order, and its other flags."""
        archs = frozenset(flag for flag in self.shortcut_flags if flag.startswith("-gencode="))
        return archs, tuple(flag for flag in self.shortcut_flags if flag not in archs)


@dataclass(frozen=True)
class Unit:
    """The files whose host code is compiled together."""

    files: tuple[SourceFile, ...]
    mode: CompileMode
    pch_group: tuple[SourceFile, ...] = ()  # the files with which it shares a precompiled header

    @property
    def is_cuda(self) -> bool:
        return self.files[0].is_cuda

    @cached_property
    def folder(self) -> str:
        names = (file.namespace for file in self.files)
        return f"units/{_FOLDER_NAMES[self.mode]}-{short_hash(*names)}"

    @cached_property
    def header_folder(self) -> str:
        names = (file.namespace for file in self.pch_group)
        return f"units/shared-{short_hash(*names)}" if self.pch_group else self.folder

    @property
    def object(self) -> str:
        return f"{self.folder}/unit.o"

    def fatbin(self, module: str) -> str:
        """The object with a module's device code, where nvcc's phases are run one by one."""
        return f"{self.folder}/{module}/fatbin.o"

    @cached_property
    def parts(self) -> list[tuple[SourceFile, ...]]:
        """The files whose device code is compiled together: those with equal flags."""
        keys = dict.fromkeys(file.flag_set for file in self.files)
        return [tuple(file for file in self.files if file.flag_set == key) for key in keys]

    @property
    def label(self) -> str:
        first, more = Path(self.files[0].path).name, len(self.files) - 1
        return f"{first} +{more}" if more else first

    @cached_property
    def cost(self) -> float:
        """A rough guess in seconds for one call of g++ or nvcc."""
        if not self.is_cuda:
            return self._header_seconds + 3 * len(self.files)
        return self.cost_of(self.files) * (1 + len(self.files[0].module.archs))

    def cost_of(self, files: Sequence[SourceFile]) -> float:
        """A rough guess in seconds for one of nvcc's passes over these files."""
        # Of a library in the tree, most is templates that the file never uses.
        code = sum(2 + min(file.own_bytes, 10**6) / 10_000 for file in files)
        return (self._header_seconds + code) / 3

    @property
    def _header_seconds(self) -> int:
        if self.pch_group:
            return 3
        return 50 if self.mode is CompileMode.PLAIN and self.files[0].uses_torch else 15


def read_files(recipe: Recipe, root: Path) -> list[SourceFile]:
    scanner = cache(lambda *folders: include_scanner(root, folders))
    return [
        SourceFile(module, path, scanner(*_include_dirs(module, path))(path))
        for module in recipe.modules
        for path in module.sources
    ]


def _include_dirs(module: Module, path: str) -> list[str]:
    flags = module.nvcc_flags if path.endswith(".cu") else module.cxx_flags
    return [flag[2:] for flag in flags if flag.startswith("-I")]


def plan_units(
    joinable: Sequence[SourceFile],
    modes: Mapping[SourceFile, CompileMode],
    width: int,
    host_side: Callable[[SourceFile], object] = lambda file: file.flag_set,
    pch_groups: Mapping[SourceFile, tuple[SourceFile, ...]] = {},
) -> list[Unit]:
    """Group the files of `modes` into units for `width` cores, the slowest first.

    The groups are made from `joinable`, so a file that leaves one later changes no other unit.
    Files can share a unit if their `host_side` is equal.
    """
    units = []
    for batch in _batches(joinable, width, host_side):
        joined = tuple(file for file in batch if modes.get(file) is CompileMode.JOINED)
        if len(joined) > 1:
            units.append(Unit(joined, CompileMode.JOINED))
    for file in [file for file in modes if not any(file in unit.files for unit in units)]:
        mode = max(modes[file], CompileMode.ALONE)
        pch_group = pch_groups.get(file, ()) if mode is CompileMode.ALONE else ()
        units.append(Unit((file,), mode, pch_group))
    return sorted(units, key=lambda unit: -unit.cost)


def find_pch_groups(
    alone: Sequence[SourceFile], width: int, headers: Callable[[SourceFile], str]
) -> dict[SourceFile, tuple[SourceFile, ...]]:
    """Group the C++ files that have the same `headers`, where precompiling those saves time."""
    groups: dict[object, list[SourceFile]] = defaultdict(list)
    for file in (file for file in alone if not file.is_cuda):
        groups[file.batch, file.shortcut_flags, headers(file)].append(file)
    # Precompiling takes as long as two files, while the other cores wait.
    large = (tuple(group) for group in groups.values() if len(group) > 3 * width)
    return {file: group for group in large for file in group}


def _batches(
    files: Sequence[SourceFile], width: int, host_side: Callable[[SourceFile], object]
) -> Iterator[Sequence[SourceFile]]:
    groups: dict[object, dict[object, list[SourceFile]]] = defaultdict(lambda: defaultdict(list))
    order = list(dict.fromkeys(file.flag_set for file in files))
    for file in sorted(files, key=lambda file: order.index(file.flag_set)):
        groups[file.batch, file.is_cuda][host_side(file)].append(file)
    for alike in groups.values():
        yield from _split(list(alike.values()), width)


def _split(groups: list[list[SourceFile]], width: int) -> Iterator[Sequence[SourceFile]]:
    """Cut the largest groups of one language until it has its share of the cores.

    CUDA gets most: cicc uses one core, for minutes if the kernels are heavy, which no source shows.
    """
    files, for_cuda = [file for group in groups for file in group], width // 2 + 1
    for_cxx = width - for_cuda * any(file.module.archs for file in files)
    parts = [-(-len(group) // MAX_FILES_PER_UNIT) for group in groups]
    while sum(parts) < min(for_cuda if files[0].is_cuda else for_cxx, len(files)):
        parts[max(range(len(groups)), key=lambda n: len(groups[n]) / parts[n])] += 1
    for group, count in zip(groups, parts, strict=True):
        cuts = [-(-len(group) * number // count) for number in range(count + 1)]
        yield from (group[start:end] for start, end in pairwise(cuts))


def short_hash(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
