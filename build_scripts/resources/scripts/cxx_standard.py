"""Raise an extension's C++ standard to torch's, however setup.py has put its flag together.

Sources that do not include torch keep theirs: a library in the tree may not compile as C++20.
"""

import os
import re
from typing import Any, List, Sequence

PIN = re.compile(r"((?:--?std=|/std:)(?:c|gnu)\+\+)([12]\d)")
INCLUDE = re.compile(rb'(?m)^\s*#\s*include\s*[<"]([^>"\n]+)')


def raised_flags(extension: Any, standard: str) -> Any:
    """Return a copy of its `extra_compile_args`, which is a list, or a dict by compiler."""

    def raised(flags: Sequence[str], sources: Sequence[str]) -> List[str]:
        old = {pin[0]: pin[1] for pin in map(PIN.fullmatch, flags) if pin and pin[2] < standard}
        folders = [*map(str, extension.include_dirs), *(f[2:] for f in flags if f[:2] == "-I")]
        if not (old and includes_torch(sources, folders)):
            return [*flags]
        return [old[flag] + standard if flag in old else flag for flag in flags]

    flags, sources = extension.extra_compile_args, [*map(str, extension.sources)]
    if not isinstance(flags, dict):
        return raised(flags, sources)
    return {
        kind: raised(each, [s for s in sources if s.endswith(".cu") == (kind == "nvcc")])
        for kind, each in flags.items()
    }


def includes_torch(sources: Sequence[str], folders: Sequence[str]) -> bool:
    if not all(map(os.path.isfile, sources)):
        return True  # one is still to be generated, and most do
    paths = [*sources]
    for path in paths:  # it grows
        with open(path, "rb") as file:
            names = [*map(os.fsdecode, INCLUDE.findall(file.read()))]
        if any(name.startswith(("ATen/", "torch/", "c10/", "TH/", "THC/")) for name in names):
            return True
        places = (os.path.join(f, n) for n in names for f in (os.path.dirname(path), *folders))
        paths += {*map(os.path.realpath, filter(os.path.isfile, places))}.difference(paths)
    return False
