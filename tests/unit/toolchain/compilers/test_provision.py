from dataclasses import replace

from apex_build.core.toolchain import CompilerOptions
from apex_build.toolchain.compilers import cuda_paths
from apex_build.toolchain.compilers.provision import provide
from apex_build.toolchain.compilers.selection import choose
from support.toolchains import script, write


def provided(interpreter, log, **options):
    choice = choose(CompilerOptions(**options), interpreter, cuda=True)
    return provide(choice, interpreter, offline=True, log=log)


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
