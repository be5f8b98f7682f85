"""Patched C++ through a real compiler, without torch's headers."""

import shutil
import subprocess

import pytest

from support.rules import patched

BLEND = """
#include <math.h>
float lerp(float weight, float from, float to) { return from + weight * (to - from); }
int main() { return lerp(0.25f, 8.0f, 16.0f); }
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="no g++")
def test_lerp_compiles_as_cxx20_and_keeps_its_argument_order(tmp_path):
    def compiles(code):
        command = ["g++", "-std=c++20", "-x", "c++", "-", "-o", tmp_path / "blend"]
        return subprocess.run(command, input=code, text=True, capture_output=True).returncode == 0

    assert not compiles(BLEND)
    assert compiles(patched(BLEND, "lerp-clash"))
    assert subprocess.run([tmp_path / "blend"]).returncode == 10
