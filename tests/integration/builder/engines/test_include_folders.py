"""A CppExtension's file is joined with a CUDAExtension's, unless CUDA's folders would change it."""

import pytest

from support.builds import phases_run
from support.trees import MODULE, answers, edit, light_tree

TORCH = "#include <c10/macros/Export.h>\n"
PROBE = """\
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#define SEES_CUDA 1
#else
#define SEES_CUDA 0
#endif
"""


@pytest.mark.parametrize(
    ("code", "units"),
    [
        pytest.param("#define SEES_CUDA 0", 1, id="joined", marks=pytest.mark.exhaustive),
        pytest.param(PROBE, 2, id="it looks for a header of CUDA's"),
    ],
)
def test_it_does_not_see_the_other_files_folders(user, tmp_path, code, units):
    tree = light_tree(tmp_path / "tree")
    (tree / "csrc/flatten.cpp").write_text(MODULE % (code, "SEES_CUDA"))
    for path in tree.glob("csrc/*.cpp"):
        path.write_text(TORCH + path.read_text())
    for path in tree.glob("csrc/layer_norm*"):  # CUDA has a `norm` too
        edit(path, "norm()", "normalised()")
    edit(
        tree / "setup.py", '"csrc/flatten.cpp"]', '"csrc/flatten.cpp"], extra_compile_args=["-O3"]'
    )
    run = user.build(tree, "--arch", "9.0", "--jobs", "1", "-v").succeeded()
    assert phases_run(run).count("C++") == units, run.stderr
    assert answers(run, tmp_path / "site", "apex_C", "amp_C") == ["0", "2"]
