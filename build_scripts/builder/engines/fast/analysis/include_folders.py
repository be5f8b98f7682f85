"""Lets a CppExtension's files join a CUDAExtension's, which have CUDA's include folders as well.

Such a file borrows the other's flags. That is safe if it looks for no header in the added folders.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from apex_build.builder.engines.fast.analysis.expansion import Expansion
from apex_build.builder.engines.fast.analysis.header_text import read_header
from apex_build.builder.engines.fast.units import SourceFile
from apex_build.builder.includes import PROBE, held_by, is_library, without_probe_aliases


def with_borrowed_flags(
    files: Sequence[SourceFile], system_dirs: Sequence[str], root: Path
) -> list[SourceFile]:
    """Give each C++ file the flags of its batch that only add library folders to its own."""
    real = cache(lambda folder: (root / folder).resolve())
    lenders = dict.fromkeys((f.batch, f.shortcut_flags) for f in files if not f.is_cuda)

    def only_adds_folders(own: Sequence[str], other: Sequence[str]) -> bool:
        added = [flag for flag in other if flag.startswith("-I") and flag not in own]
        searched = {*map(real, system_dirs), *(real(f[2:]) for f in own if f.startswith("-I"))}
        are_new = all(is_library(f[2:]) and real(f[2:]) not in searched for f in added)
        rest = [flag for flag in other if flag not in added]
        return bool(added) and are_new and _in_effect(rest) == _in_effect(own)

    def borrowed(file: SourceFile) -> tuple[str, ...]:
        fitting = (
            flags
            for batch, flags in lenders
            if batch == file.batch and only_adds_folders(file.shortcut_flags, flags)
        )
        return () if file.is_cuda else max(fitting, key=len, default=())

    return [replace(file, borrowed_flags=borrowed(file)) for file in files]


def _in_effect(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split off the last -O, which overrides those before it."""
    levels = [flag for flag in flags if flag.startswith("-O")]
    return levels[-1:], [flag for flag in flags if flag not in levels]


def why_not_borrowed(file: SourceFile, each: Expansion, root: Path) -> Iterator[str]:
    if added := [f[2:] for f in file.borrowed_flags if f.startswith("-I") and f not in file.flags]:
        names = {name for name, path in each.index.paths.items() if path in each.headers}
        for header in filter(None, each.headers):
            code = without_probe_aliases(read_header(root, header))
            names.update(map(os.fsdecode, filter(None, PROBE.findall(code))))
        for folder in added:
            for name in sorted(held_by(root / folder, names)):
                yield f"it looks for {name}, which the other files' include folders have"
