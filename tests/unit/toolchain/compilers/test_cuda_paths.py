import pytest

from apex_build.toolchain.compilers.cuda_paths import of_toolkit, of_wheels
from support.toolchains import write


@pytest.mark.parametrize("owners", [["toolkit", "nvidia/cu13"], ["nvidia/cu13"]])
def test_the_cccl_beside_torch_is_used_only_if_the_toolkit_has_none(tmp_path, owners):
    write(tmp_path / "toolkit/include/cuda_runtime.h")
    for owner in owners:
        write(tmp_path / owner / "include/cccl/thrust/complex.h")
    found = of_toolkit(tmp_path / "toolkit") + of_wheels([tmp_path / "nvidia"], 13)
    cccl = [folder for folder in found.include_dirs if folder.name == "cccl"]
    assert cccl == [tmp_path / owners[0] / "include/cccl"]
