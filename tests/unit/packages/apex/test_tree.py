import pytest

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.packages.apex.tree import is_apex_tree, is_pypi_apex, require_apex
from support.rules import write_tree

PACKAGE = {"apex/__init__.py": "", "apex/optimizers/__init__.py": ""}
TREE = {**PACKAGE, "setup.py": "'--cpp_ext'", "csrc/a.cpp": ""}
PYRAMID = {"apex/__init__.py": "from pyramid.security import Allow\n", "setup.py": ""}


def test_a_source_tree_passes(tmp_path):
    assert is_apex_tree(write_tree(tmp_path, TREE))
    assert require_apex(tmp_path / "csrc" / "..") == tmp_path.resolve()


@pytest.mark.parametrize("given", [".", "apex"])
def test_an_installed_package_passes_only_on_request(tmp_path, given):
    folder = write_tree(tmp_path, PACKAGE) / given
    assert require_apex(folder, installed_ok=True) == folder.resolve()
    with pytest.raises(InputError, match="csrc/"):
        require_apex(folder)


@pytest.mark.parametrize(
    ("files", "given", "id", "says"),
    [
        ({}, "gone", "not-apex", "does not exist"),
        (TREE, "setup.py", "not-apex", "is not a folder"),
        ({"setup.py": "'--cpp_ext'"}, ".", "not-apex", "no apex/ package"),
        ({**TREE, "setup.py": ""}, ".", "not-apex", "no setup.py"),
        (PYRAMID, ".", "wrong-pypi-apex", "Pyramid"),
        (PYRAMID, "apex", "wrong-pypi-apex", "Pyramid"),
    ],
)
def test_refusals(tmp_path, files, given, id, says):
    with pytest.raises(InputError, match=f"^my.zip .*{says}") as caught:
        require_apex(write_tree(tmp_path, files) / given, label="my.zip")
    assert caught.value.finding.id == id


def test_pypis_apex_is_known_by_its_version_or_else_its_code(tmp_path):
    package = write_tree(tmp_path, PYRAMID) / "apex"
    assert is_pypi_apex(package)
    assert is_pypi_apex(None, "0.9.10.dev0")
    assert not is_pypi_apex(package, "0.1")
    assert not is_pypi_apex(write_tree(tmp_path / "nvidia", TREE) / "apex")


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "'--cpp_ext'\nmajor, minor, _ = torch.version.hip.split('.')\n"},
        {"csrc/gemm.cu": "// gemm\n#include <cmath>\n#include <rocblas/rocblas.h>\n"},
    ],
)
def test_a_fork_that_needs_rocm_is_not_built_but_may_be_patched(tmp_path, files):
    with pytest.raises(UnsupportedError, match="ROCm fork") as caught:
        require_apex(write_tree(tmp_path, TREE | files))
    assert caught.value.finding.id == "rocm"
    assert require_apex(tmp_path, installed_ok=True) == tmp_path.resolve()


def test_a_fork_for_both_rocm_and_cuda_is_built(tmp_path):
    setup = """'--cpp_ext'
hip = torch.version.hip.split('.') if torch.version.hip else None
if hip:
    major = torch.version.hip.split('.')[0]
"""
    kernel = "#ifdef USE_ROCM\n#include <hip/hip_runtime.h>\n#endif\n"
    tree = write_tree(tmp_path, TREE | {"setup.py": setup, "csrc/gemm.cu": kernel})
    assert require_apex(tree) == tmp_path.resolve()
