"""The sample tree for another torch and CUDA, with real downloads."""

from support.downloading import OPTIONS, PYTHON, record_of, tree, user  # noqa: F401


def test_cuda_12_from_conda_forge_for_a_torch_that_is_not_installed(user, tree, tmp_path):
    options = (*OPTIONS, "--torch", "2.6.0", *PYTHON)
    record = record_of(user.build(tree, *options), tmp_path)
    assert (record.nvcc[:5], record.target.cxx11_abi) == ("12.4.", False)

    for area in ("toolchains", "environments"):
        (user.home / area).unlink()
    assert user.build(tree, *options, "--offline").succeeded().json["cache"] == "hit"
