import subprocess
import sys
from dataclasses import replace

import pytest

from apex_build.core.arch import Arch
from apex_build.core.events import ignore
from apex_build.core.toolchain import CompilerOptions
from apex_build.toolchain.compilers import cuda_paths
from apex_build.toolchain.compilers.bounds import tabled_archs
from apex_build.toolchain.compilers.host import find_compilers
from apex_build.toolchain.compilers.provision import provide
from apex_build.toolchain.compilers.selection import choose, identify
from apex_build.toolchain.compilers.toolkits import find_toolkits
from support.toolchains import script, without_system_cuda, write


def provided(interpreter, log, **options):
    choice = choose(CompilerOptions(**options), interpreter, cuda=True)
    return provide(choice, interpreter, offline=True, notify=ignore, log=log)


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


def test_finds_the_real_gxx_once_under_all_its_names(machine):
    for name in ("c++", "g++", "g++-99"):
        (machine.bin / name).symlink_to(machine.real_gxx)
    version = subprocess.check_output([machine.real_gxx, "-dumpfullversion"], text=True).strip()
    assert [(each.path.name, each.version) for each in find_compilers()] == [("g++", version)]


def test_looks_everywhere_in_order(machine, monkeypatch):
    torch = replace(machine.torch("2.9.0", "12.8"), nvidia_dirs=(machine.root / "nvidia",))
    monkeypatch.setenv("CUDA_HOME", f":{machine.toolkit('12.0.1', machine.root / 'a')}")
    monkeypatch.setenv("EBROOTCUDA", str(machine.toolkit("12.1.1", machine.root / "b")))
    monkeypatch.setenv("PATH", str(machine.toolkit("12.2.1", machine.root / "c") / "bin"))
    (machine.toolkit("12.3.1", torch.prefix) / "conda-meta").mkdir()
    machine.toolkit("13.0.1", machine.root / "nvidia/cu13")
    (machine.root / "local/cuda").symlink_to(machine.toolkit("11.8.1"))
    assert [(each.release, each.origin) for each in find_toolkits(torch)] == [
        ("12.0", "$CUDA_HOME"),
        ("12.1", "$EBROOTCUDA"),
        ("12.2", "PATH"),
        ("12.3", "conda environment"),
        ("13.0", "NVIDIA's wheels"),
        ("11.8", "installed"),
    ]


def test_says_what_is_wrong_with_half_a_toolkit(machine, monkeypatch):
    machine.toolkit("12.4.1", without=("cicc",))
    script(machine.root / "local/cuda-12.5/bin/nvcc", "echo no such library; exit 127")
    monkeypatch.setenv("CUDA_HOME", str(machine.toolkit("13.0.88", machine.root / "nvidia/cu13")))
    (machine.root / "nvidia_nvvm-13.2.51.dist-info").mkdir()
    assert [each.reason for each in find_toolkits()] == [
        "nvcc 13.0.88 is installed with nvidia-nvvm 13.2.51",
        "its nvcc lacks cicc, which compiles device code",
        "`nvcc --version` fails: no such library",
    ]


def test_ranks_compilers(machine, monkeypatch):
    for version, name in [("9.4.0", "g++-9"), ("11.4.0", "g++"), ("13.1.0", "g++-13")]:
        machine.gcc(version, name)
    monkeypatch.setenv("CXX", f"ccache {machine.gcc('10.1.0', 'site-compiler')}")
    (machine.bin / "c++").symlink_to(script(machine.root / "ccache", "exit 1"))
    script(machine.bin / "g++-8", "echo cannot execute cc1plus; exit 1")
    *working, broken = find_compilers()
    assert [each.version for each in working] == ["10.1.0", "11.4.0", "13.1.0", "9.4.0"]
    assert "cannot execute cc1plus" in broken.reason


def test_debians_toolkit_has_usr_as_its_home(machine, monkeypatch, log):
    usr = machine.toolkit("12.0.140", machine.root / "usr", without=("profile", "cicc", ".so"))
    real = machine.toolkit("12.0.140", usr / "lib/nvidia-cuda-toolkit", without=(".h", ".so"))
    script(usr / "bin/nvcc", f'exec {real}/bin/nvcc "$@"')
    libraries = write(usr / f"lib/{cuda_paths.platform.machine()}-linux-gnu/libcudart.so").parent
    write(machine.root / "nvidia/cuda_runtime/include/cuda_runtime.h")
    cudnn = write(machine.root / "nvidia/cudnn/include/cudnn.h").parent
    machine.gcc("11.4.0")
    monkeypatch.setenv("PATH", f"{usr}/bin:{machine.bin}")
    monkeypatch.setattr(cuda_paths, "SYSTEM_HEADERS", usr / "include")
    torch = replace(machine.torch("2.4.1", "12.0"), nvidia_dirs=(machine.root / "nvidia",))
    cuda = provided(torch, log).cuda
    assert (cuda.home, cuda.include_dirs, cuda.library_dirs) == (usr, (cudnn,), (libraries,))


def test_gaps_are_filled_from_the_wheels_of_the_same_major(machine, log):
    home = machine.toolkit("12.4.131", without=("cusparse.h",))
    machine.gcc("12.2.0")
    nvidia = machine.root / "nvidia"
    write(nvidia / "cu13/include/cusparse.h")
    wheel = write(nvidia / "cusparse/include/cusparse.h").parent
    torch = replace(machine.torch("2.6.0", "12.4"), nvidia_dirs=(nvidia,))
    assert provided(torch, log).cuda.include_dirs == (home / "include", wheel)


def test_identify_answers_only_for_what_is_named(machine):
    home, gxx = machine.toolkit("12.4.131"), machine.gcc("12.2.0")
    assert identify(CompilerOptions()) == (None, None)
    assert identify(CompilerOptions(cuda_home=home, cxx=str(gxx))) == ("12.4.131", "gcc 12.2.0")


def test_a_cache_hit_imports_no_search():
    code = "import sys, apex_build.toolchain; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("apex_build.toolchain.compilers.")] == []


def test_the_system_toolkit_can_be_hidden_from_a_command(real_toolkit):
    code = "from apex_build.toolchain.compilers import find_toolkits; print(find_toolkits())"
    assert subprocess.check_output(without_system_cuda([sys.executable, "-c", code])) == b"[]\n"
