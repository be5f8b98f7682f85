"""Ask for nvcc's version only if nvcc exists, so that a build without CUDA extensions works.

https://github.com/NVIDIA/apex/issues/990
"""

import re
from collections.abc import Iterator

import libcst as cst

from apex_build.patcher.python import PythonRule
from apex_build.patcher.syntax import Define, Edit, PythonFile, Replace, Unmatched, both

QUERY = "get_cuda_bare_metal_version"

# Runtime images have a /usr/local/cuda with no compiler, so CUDA_HOME alone says too little.
HAS_NVCC = """
def _has_nvcc(cuda_home):
    import os

    names = () if cuda_home is None else ("nvcc", "nvcc.exe")
    return any(os.path.isfile(os.path.join(cuda_home, "bin", name)) for name in names)
"""


def edits(file: PythonFile) -> Iterator[Edit]:
    for query in file.calls(QUERY):
        if not query.args or not _always_runs(file, query):
            continue
        edit = _guard(file, query, f"_has_nvcc({file.code(query.args[0].value)})")
        yield edit
        if isinstance(edit, Replace) and not file.defines("_has_nvcc"):
            yield Define(query, HAS_NVCC)


def _always_runs(file: PythonFile, query: cst.Call) -> bool:
    """Tell whether the call runs whatever extensions are requested, and even without nvcc."""
    if file.enclosing(query, cst.FunctionDef) or file.is_caught(query, "TypeError"):
        return False
    branches = [node for node in file.ancestors(query) if isinstance(node, cst.If | cst.IfExp)]
    return not any(re.search(r"""["']--|_has_nvcc""", file.code(b.test)) for b in branches)


def _guard(file: PythonFile, query: cst.Call, has_nvcc: str) -> Edit:
    # Under an `if` it picks default architectures, and the whole block can go.
    for branch in file.enclosing(query, cst.If)[:1]:
        if not branch.orelse:
            return Replace(branch.test, both(branch.test, has_nvcc))
    assignment = file.parent(query)
    if file.enclosing(query, cst.If) or not isinstance(assignment, cst.Assign):
        return Unmatched(query, "nvcc's version is used in an unknown way")
    target = assignment.targets[0].target
    count = len(target.elements) if isinstance(target, cst.Tuple | cst.List) else 1
    nothing = cst.parse_expression(repr((None,) * count) if count > 1 else "None")
    return Replace(query, cst.IfExp(cst.parse_expression(has_nvcc), query, nothing))


RULE = PythonRule(
    name="optional-nvcc",
    summary="Let a build with no CUDA extension run without nvcc",
    trigger=QUERY,
    files=("setup.py",),
    edits=edits,
)
