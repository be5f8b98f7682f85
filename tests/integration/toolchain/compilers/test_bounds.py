import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.core.toolchain import CompilerOptions
from apex_build.toolchain.compilers.bounds import Bounds
from apex_build.toolchain.compilers.selection import choose
from support.toolchains import script, write


def test_the_real_torchs_bound_holds_where_nvcc_is_more_lenient(interpreter, tmp_path):
    lenient = write(tmp_path / "host_config.h", "#if __GNUC__ > 99\n#error no\n")
    bounds = Bounds(interpreter, "12.4.131", lenient)
    assert bounds.objection("gcc", "13.3.0") is None
    assert "takes gcc below 14.0" in bounds.objection("gcc", "14.1.0").reason


def test_visual_studio_is_held_to_the_real_toolkits_bounds(real_toolkit, machine):
    cl = script(
        machine.bin / "cl.exe", "echo C/C++ Optimizing Compiler Version 19.00.24215 for x64"
    )
    torch = machine.torch("2.14.1", real_toolkit.release)
    with pytest.raises(ApexBuildError) as caught:
        choose(CompilerOptions(cuda_home=real_toolkit.home, cxx=str(cl)), torch, cuda=True)
    assert caught.value.finding.id == "msvc"
