"""A stand-in for libcuda, with which a machine that has no driver links and loads a module.

It stays in the workspace. The module only records the name, and gets the real driver where it runs.
"""

import re
from pathlib import Path

from apex_build.builder.recipe import Recipe
from apex_build.builder.workspace import Workspace
from apex_build.core import process

_CUDA_ERROR_STUB_LIBRARY = 34


def path_in(workspace: Workspace) -> Path:
    return workspace.root / "deps/lib/libcuda.so"


def provide(recipe: Recipe, workspace: Workspace) -> None:
    """Compile it, with each function that cuda.h declares, if a module may link the driver."""
    cxx, cuda, stub = workspace.toolchain.cxx, workspace.toolchain.cuda, path_in(workspace)
    is_linked = any("cuda" in m.libraries or "-lcuda" in m.inputs for m in recipe.modules)
    if not (cxx and cuda and (is_linked or recipe.is_opaque)) or cxx.family == "msvc":
        return
    headers = (header for folder in cuda.include_dirs for header in folder.glob("cuda.h"))
    names = {name for h in headers for name in re.findall(r"\bcu[A-Z]\w+", h.read_text("latin-1"))}
    variants = sorted({name + suffix for name in names for suffix in ("", "_ptds", "_ptsz")})
    aliases = "".join(f'int {name}() __attribute__((alias("refuse")));\n' for name in variants)
    refuse = f"static int refuse() {{ return {_CUDA_ERROR_STUB_LIBRARY}; }}\n"
    workspace.write("tmp/stub.c", refuse + aliases)
    stub.unlink(missing_ok=True)  # it may be a link to this machine's driver
    command = [str(cxx.path), "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "tmp/stub.c"]
    process.run([*command, "-o", stub], cwd=workspace.root, env=workspace.env, log=workspace.log)
