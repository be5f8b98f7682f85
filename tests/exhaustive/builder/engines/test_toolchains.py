"""The sample tree with compilers that do not quite fit, or with none."""

import zipfile

from apex_build.core.home import fill_once
from apex_build.toolchain.download.conda import create_prefix
from support.downloading import OPTIONS, PYTHON, record_of, tree, user  # noqa: F401
from support.toolchains import COMPILERS, downloads_home, path_without, without_system_cuda


def provided_compiler(user, tree, pattern, *options):
    user.run("download", "--source", tree, *OPTIONS, *options, "--toolchain", "managed").succeeded()
    return min((user.home / "toolchains").glob(pattern))


def test_torch_2_4_with_only_a_newer_gxx_on_path(user, tree, tmp_path, pytestconfig):
    def fetch(prefix):
        log = tmp_path / "log"
        create_prefix(prefix, ["gxx=14"], offline=False, log=log, purpose="g++ 14")

    newer = fill_once(downloads_home(pytestconfig) / "gxx-14", fetch)
    folder = path_without(COMPILERS, tmp_path / "bin")
    user.variables["PATH"] = f"{newer / 'bin'}:{folder}"
    run = user.build(tree, *OPTIONS, "--torch", "2.4.1", *PYTHON, "-v")
    record = record_of(run, tmp_path)
    assert record.nvcc.startswith("12.1.")
    assert int(record.cxx.split()[1].split(".")[0]) <= 12
    assert "passed over: gcc 14" in run.stderr


def test_a_minor_mismatch_builds_only_on_request_and_is_recorded(user, tree, tmp_path):
    nvcc = provided_compiler(user, tree, "cuda-12.1*/bin/nvcc", "--torch", "2.4.1", *PYTHON)
    options = (*OPTIONS, "--torch", "2.6.0", *PYTHON, "--toolchain", "system")
    options += ("--cuda-home", nvcc.parent.parent)
    refusal = user.build(tree, *options).refused("cuda-minor-mismatch", 3)
    assert "--allow-cuda-minor-mismatch" in refusal.json["error"]["fix"]
    run = user.build(tree, *options, "--allow-cuda-minor-mismatch")
    assert record_of(run, tmp_path).cuda_check_relaxed
    assert "warning: Using nvcc 12.1" in run.stderr


def test_cuda_13_from_wheels_with_no_compiler_at_all_and_then_no_network(user, tree, tmp_path):
    user.variables["PATH"] = path_without(COMPILERS, tmp_path / "bin")
    user.run("download", "--source", tree, *OPTIONS, wrap=without_system_cuda).succeeded()
    run = user.build(
        tree, *OPTIONS, "--offline", wrap=lambda c: without_system_cuda(c, network=False)
    )
    assert record_of(run, tmp_path).nvcc.startswith("13.2.")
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
