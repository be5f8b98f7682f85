"""Reading device code from what the real nvcc writes."""

import shutil
import subprocess

import pytest

from apex_build.builder.verification.fatbin import device_code
from apex_build.core.arch import Arch
from support.toolchains import write

CODES = ("sm_80", "sm_90a", "sm_100f", "compute_90a", "compute_100f", "compute_120")


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("this machine has no nvcc")
    if b"sm_103" not in subprocess.check_output(["nvcc", "--list-gpu-code"]):
        pytest.skip("the f suffix needs nvcc 12.9")
    source = write(tmp_path_factory.mktemp("fatbin") / "k.cu", "__global__ void k(int* v) {*v=1;}")
    flags = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in CODES]
    subprocess.run(["nvcc", "-c", source.name, *flags], cwd=source.parent, check=True)
    return source.with_suffix(".o")


def test_plain_suffixed_and_ptx_code(binary):
    assert [str(code) for code in device_code(binary)] == [", ".join(CODES)]


def test_which_gpus_it_runs_on(binary):
    (code,) = device_code(binary)
    gpus = ["7.5", "8.0", "8.9", "9.0", "10.3", "11.0", "12.1"]
    assert [g for g in gpus if not code.runs_on(Arch.parse(g), "13.0", "13.0")] == ["7.5", "11.0"]


def test_a_binary_that_is_cut_anywhere_gives_no_more_than_it_held(binary, tmp_path):
    data, (whole,) = binary.read_bytes(), device_code(binary)
    for size in range(0, len(data), 97):
        (tmp_path / "cut").write_bytes(data[:size])
        for code in device_code(tmp_path / "cut"):
            assert code.machine <= whole.machine and code.ptx <= whole.ptx
