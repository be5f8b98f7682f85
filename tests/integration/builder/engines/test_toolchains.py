"""The sample tree on machines that lack a fitting compiler, with real downloads."""

import zipfile

from support.downloading import OPTIONS, PYTHON, record_of, tree, user  # noqa: F401
from support.toolchains import COMPILERS, path_without, without_system_cuda


def test_cuda_13_from_wheels_with_no_compiler_at_all_and_then_no_network(user, tree, tmp_path):
    user.variables["PATH"] = path_without(COMPILERS, tmp_path / "bin")
    user.run("download", "--source", tree, *OPTIONS, wrap=without_system_cuda).succeeded()
    run = user.build(
        tree, *OPTIONS, "--offline", wrap=lambda c: without_system_cuda(c, network=False)
    )
    assert record_of(run, tmp_path).nvcc.startswith("13.0.")
    assert run.stderr.count("(fetched by apex-build)") == 2

    downloads = (user.home / "toolchains").resolve()
    (user.home / "toolchains").unlink()
    user.run("verify", run.wheel, env={"LD_LIBRARY_PATH": ""}).succeeded()
    with zipfile.ZipFile(run.wheel) as wheel:
        assert not any(bytes(downloads) in wheel.read(name) for name in wheel.namelist())


def test_cuda_12_from_conda_forge_for_a_torch_that_is_not_installed(user, tree, tmp_path):
    options = (*OPTIONS, "--torch", "2.6.0", *PYTHON)
    record = record_of(user.build(tree, *options), tmp_path)
    assert (record.nvcc[:5], record.target.cxx11_abi) == ("12.4.", False)

    for area in ("toolchains", "environments"):
        (user.home / area).unlink()
    assert user.build(tree, *options, "--offline").succeeded().json["cache"] == "hit"
