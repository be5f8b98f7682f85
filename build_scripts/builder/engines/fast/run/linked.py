"""Stores the linked modules as one object, so that the same sources need no checks and no linking.

It holds while every file that any step or check has read is the same. So it serves `--rebuild`, and
a commit that changes only Python.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from apex_build.builder.engines.fast.nvcc.commands import Compilers
from apex_build.builder.engines.fast.run.store import ObjectRequest, ObjectStore
from apex_build.builder.engines.fast.units import SourceFile
from apex_build.builder.recipe import Recipe
from apex_build.core.files import file_sha256

# The linker lists no inputs. These are torch's and CUDA's shared libraries, which add only names.
_SHARED = re.compile(r"-l(c10|torch)(_cpu|_cuda|_python)?|-lcu(da|dart|blas|blasLt|dnn|rand)")
_GENERATED = ("units/", "preprocessed/")


class LinkedModules:
    def __init__(
        self, recipe: Recipe, compilers: Compilers, store: ObjectStore, root: Path, width: int
    ) -> None:
        modules, self._store, self._root = recipe.modules, store, root
        builder = [file_sha256(path) for path in sorted(Path(__file__).parents[3].rglob("*.py"))]
        key = compilers.key(True, modules, width, builder)
        flags = [flag for module in modules for flag in (*module.cxx_flags, *module.nvcc_flags)]
        outputs = [f"built/{module.file}" for module in modules]
        self._request = ObjectRequest(key, (), outputs, flags, has_depfile=False)
        self._may_keep = not any(_may_add_code(f, root) for m in modules for f in m.link_flags)

    def restore(self) -> bool:
        if not self._may_keep or self._store.restore(self._request) is None:
            return False
        for path in (self._root / name for name in self._request.outputs):
            path.chmod((mode := path.stat().st_mode) | (mode & 0o444) >> 2)  # as the linker does
        return True

    def keep(self, files: Sequence[SourceFile]) -> None:
        if self._may_keep and self._store.has_all:
            read = {*self._store.read, *(name for file in files for name in file.includes.own)}
            self._store.keep(self._request, (n for n in read if not n.startswith(_GENERATED)))


def _may_add_code(link_flag: str, root: Path) -> bool:
    """Tell whether the flag names another library, or a file such as a version script."""
    words = re.split(r"[=,@]", link_flag)
    libraries = (word for word in words if word.startswith(("-l", "--library", "-T")))
    return not all(map(_SHARED.fullmatch, libraries)) or any((root / w).is_file() for w in words)
