"""Version 1 of a source's digest, under which earlier releases cached their wheels.

It reads CRLF as LF, and leaves out modes, hidden files and most top-level ones.
"""

import hashlib
import os
import re
from collections.abc import Mapping

from apex_build.source.content import Tree

_LEFT_OUT = re.compile(
    r"(.*/)?\.|(build|dist|wheelhouse)/|.*(\.(egg-info|pyc|so|pyd|o|whl|orig|rej|log)|~)(/|$)"
)
_AT_TOP = re.compile(
    r"\.gitmodules|(LICEN[CS]E|NOTICE|README|VERSION|AUTHORS|COPYING|CHANGE|HISTORY).*"
    r"|.*\.(py|cfg|in|toml|c|cc|cpp|cu|cuh|h|hpp)|(requirements.*|version|CMakeLists)\.txt"
)


def digest(tree: Tree, pins: Mapping[str, str]) -> str:
    """Hash a tree. That of a commit includes its submodules' `pins`, and a folder their files."""
    inner = (f"{path}/{n}" for path in tree.submodules for n in Tree(tree.folder / path).names)
    total = hashlib.sha256(ascii(sorted(pins.items())).encode())
    for name in sorted([*tree.names, *inner]):
        counts = not _LEFT_OUT.match(name) if "/" in name else _AT_TOP.fullmatch(name)
        if counts and (tree.folder / name).is_file():
            data = (tree.folder / name).read_bytes()
            data = data if b"\0" in data else data.replace(b"\r\n", b"\n")
            total.update(os.fsencode(name) + b"\0" + hashlib.sha256(data).digest())
    return total.hexdigest()
