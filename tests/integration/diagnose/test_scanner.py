"""Logs of many blocks."""

import gzip
import io
import tracemalloc

import pytest

from apex_build.diagnose import explain
from apex_build.diagnose.log_file import BLOCK

ERROR = b"nvcc fatal   : Unsupported gpu architecture 'compute_70'"


def read(data):
    return explain(io.BytesIO(data))


@pytest.mark.parametrize("filler", [b"step 1 ok\n", b"x"])
def test_an_error_is_found_once_on_any_border_between_blocks(filler):
    coloured = ERROR.replace(b"gpu", b"\x1b[1mgpu\x1b[0m")
    for shift in (*range(0, 70, 9), *range(1990, 2070, 9)):
        before = (filler * BLOCK)[: BLOCK - shift]
        (finding,) = read(before + coloured + filler * (BLOCK // len(filler)))
        (evidence,) = finding.evidence
        assert evidence.startswith(f"line {len(before.split(bytes([10])))}: ")
        assert "compute_70" in finding.cause
        assert len(evidence) < 500


def test_a_flood_of_one_message_hides_no_other():
    flood = b"No module named 'amp_C'\n" * 30_000
    (finding,) = read(flood + b"No module named 'xentropy_cuda'\n")
    assert "(amp_C, xentropy_cuda)" in finding.cause


@pytest.mark.parametrize("header", ["cusparse.h", "Python.h", "THC/THC.h"])
def test_a_flood_of_near_misses_hides_nothing(header):
    error = f"csrc/kernel.cu:3:10: fatal error: {header}: No such file or directory\n".encode()
    near_miss = error.replace(header.encode(), b"own.h")
    (alone,) = read(error)
    for lines in (8_000, 8_077):
        (finding,) = read(near_miss * lines + error + near_miss * 100)
        assert (finding.id, finding.cause) == (alone.id, alone.cause)
        assert finding.evidence == (f"line {lines + 1}: {error.decode().strip()}",)


def test_memory_does_not_grow_with_the_log():
    packed = gzip.compress(b"step ok " * 4_000_000 + ERROR, 1)
    tracemalloc.start()
    findings = read(packed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [finding.id for finding in findings] == ["arch-unsupported"]
    assert peak < 8_000_000
