"""Decides which source files are compiled together."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from apex_build.builder.engines.fast.flatten import Flattened, flatten
from apex_build.builder.engines.fast.merge import NAMESPACE_PREFIX, can_merge
from apex_build.builder.recipe import Module, Recipe

# Bounds a compiler's memory, and the cost of a change to one file.
MAX_FILES_PER_UNIT = 16
_TORCH_HEADERS = ("ATen/", "torch/", "c10/")


class CompileMode(IntEnum):
    """How a file is compiled. One that fails moves on to the next."""

    MERGED = 0
    SLIM = 1
    PLAIN = 2


@dataclass(frozen=True, eq=False)
class File:
    module: Module
    path: str
    content: Flattened

    @property
    def is_cuda(self) -> bool:
        return self.path.endswith(".cu")

    @cached_property
    def namespace(self) -> str:
        return NAMESPACE_PREFIX + _short_hash(self.module.name, self.path)

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """torch's flags, but for the module's name, which is set for each file of a unit."""
        flags = self.module.nvcc_flags if self.is_cuda else self.module.cxx_flags
        flags = tuple(flag for flag in flags if not flag.startswith("-DTORCH_EXTENSION_NAME="))
        if self.is_cuda:
            return flags
        # Bindings only pass arguments on: -O1 runs them as fast, and compiles in half the time.
        level = ["-O1"] if "PYBIND11_MODULE" in self.content.text else []
        return (*(flag for flag in flags if flag != "-g"), *level)

    @property
    def best_mode(self) -> CompileMode:
        uses_torch = any(header.startswith(_TORCH_HEADERS) for header in self.content.libraries)
        if not (uses_torch and self.content.complete):
            return CompileMode.PLAIN
        return CompileMode.MERGED if can_merge(self.content) else CompileMode.SLIM


@dataclass(frozen=True)
class Unit:
    files: tuple[File, ...]
    mode: CompileMode

    @property
    def is_cuda(self) -> bool:
        return self.files[0].is_cuda

    @property
    def flags(self) -> tuple[str, ...]:
        return _union([file.flags for file in self.files])

    @cached_property
    def folder(self) -> str:
        names = (file.namespace for file in self.files)
        return f"units/{self.mode.name.lower()}-{_short_hash(*names)}"

    @property
    def object(self) -> str:
        return f"{self.folder}/unit.o"

    @property
    def label(self) -> str:
        first, more = Path(self.files[0].path).name, len(self.files) - 1
        return f"{first} +{more}" if more else first

    @property
    def cost(self) -> float:
        """A rough guess in seconds, to start the slowest first and to tell the time left."""
        headers = (
            50
            if self.mode is CompileMode.PLAIN and self.files[0].best_mode < CompileMode.PLAIN
            else 15
        )
        if not self.is_cuda:
            return headers + 3 * len(self.files)
        code = sum(2 + file.content.size / 10_000 for file in self.files)
        return (headers + code) * (1 + len(self.files[0].module.archs)) / 2


def read_files(recipe: Recipe, root: Path) -> list[File]:
    def read(module: Module, path: str) -> File:
        flags = module.nvcc_flags if path.endswith(".cu") else module.cxx_flags
        include_dirs = [flag[2:] for flag in flags if flag.startswith("-I")]
        return File(module, path, flatten(root, path, include_dirs))

    return [read(module, path) for module in recipe.modules for path in module.sources]


def plan_units(files: Sequence[File], modes: Mapping[File, CompileMode], width: int) -> list[Unit]:
    """The slowest come first. A file that changes its mode leaves all other units as they were."""
    units = []
    for batch in _batches(files, width):
        merged = tuple(file for file in batch if modes[file] is CompileMode.MERGED)
        if len(merged) > 1:
            units.append(Unit(merged, CompileMode.MERGED))
        alone = (file for file in batch if len(merged) == 1 or file not in merged)
        units += [Unit((file,), max(modes[file], CompileMode.SLIM)) for file in alone]
    return sorted(units, key=lambda unit: -unit.cost)


def _batches(files: Sequence[File], width: int) -> Iterator[Sequence[File]]:
    """Each --ext is batched alone, so that asking for one more changes no other's units."""
    groups: dict[str, dict[object, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        groups[file.module.extension][_group_key(file)].append(file)
    for extension in groups.values():
        yield from _split(list(extension.values()), width)


def _group_key(file: File) -> object:
    if file.best_mode is not CompileMode.MERGED:
        return file
    # A unit is linked into each of its modules, and operators must be registered only once.
    owner = file.module.name if "TORCH_LIBRARY" in file.content.text else None
    # The tree's own include folders do not count, since its headers are inlined by now.

    flags = [flag for flag in file.flags if not flag.startswith("-Isrc")]
    # Nor does it matter whether setup.py or torch named the architectures.
    archs = {flag for flag in flags if flag.startswith("-gencode=")}
    return file.is_cuda, owner, frozenset(archs), tuple(f for f in flags if f not in archs)


def _split(groups: list[list[File]], width: int) -> Iterator[Sequence[File]]:
    """Cut the largest groups until there is a unit for every core."""
    parts = [-(-len(group) // MAX_FILES_PER_UNIT) for group in groups]
    while sum(parts) < min(width, sum(map(len, groups))):
        parts[max(range(len(groups)), key=lambda n: len(groups[n]) / parts[n])] += 1
    for group, count in zip(groups, parts, strict=True):
        yield from (group[start::count] for start in range(count))


def _union(flag_lists: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The first file's flags, and the include folders that only the others have."""
    first = flag_lists[0]
    others = (flag for flags in flag_lists for flag in flags if flag.startswith("-I"))
    return (*first, *dict.fromkeys(flag for flag in others if flag not in first))


def _short_hash(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
