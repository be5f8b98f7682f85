import subprocess
import sys
from dataclasses import replace

import pytest

from apex_build.core.arch import Arch
from apex_build.toolchain.compilers.bounds import tabled_archs
from apex_build.toolchain.compilers.toolkits import find_toolkits
from support.toolchains import script, without_system_cuda


@pytest.mark.parametrize("disguise", ["link", "wrapper", "wrapper and no gcc", "computed wrapper"])
def test_finds_the_real_toolkit_behind(disguise, real_toolkit, machine):
    nvcc = real_toolkit.home / "bin/nvcc"
    if disguise == "link":
        (machine.bin / "nvcc").symlink_to(nvcc)
    elif disguise == "computed wrapper":
        script(machine.bin / "nvcc", f'top={real_toolkit.home}; exec "$top"/bin/nv"cc" "$@"')
    else:
        script(machine.bin / "nvcc", f'exec "{nvcc}" "$@"')
    if "no gcc" not in disguise:
        (machine.bin / "gcc").symlink_to(machine.real_gxx)
    assert find_toolkits() == [replace(real_toolkit, origin="PATH")]


def test_the_table_agrees_with_the_real_nvcc(real_toolkit):
    assert Arch(8, 0) in real_toolkit.archs
    assert real_toolkit.archs == tabled_archs(real_toolkit.version)


def test_the_system_toolkit_can_be_hidden_from_a_command(real_toolkit):
    code = "from apex_build.toolchain.compilers import toolkits; print(toolkits.find_toolkits())"
    assert subprocess.check_output(without_system_cuda([sys.executable, "-c", code])) == b"[]\n"
