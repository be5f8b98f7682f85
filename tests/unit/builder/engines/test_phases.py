"""Reading nvcc's dry run, and dividing a unit's device code."""

from types import SimpleNamespace

import pytest

from apex_build.builder.engines.fast.nvcc.kernels import joined_stubs, own_ptx
from apex_build.builder.engines.fast.nvcc.phases import (
    HOST,
    Image,
    UnknownNvccStepsError,
    read_phases,
)

DRY_RUN = """\
#$ PATH=/cuda/bin
#$ g++ -E -DTEXT="a b" "unit.cu" -o "K/unit.cpp4.ii"
#$ cudafe++ --m64 --gen_c_file_name "K/u.cpp" --stub_file_name "u.stub.c" "K/unit.cpp4.ii"
#$ g++ -D__CUDA_ARCH__=800 -E "unit.cu" -o "K/unit.cpp1.ii"
#$ "$CICC_PATH/cicc" -arch compute_80 --gen_module_id_file --stub_file_name "K/u.stub.c" \
"K/unit.cpp1.ii" -o "K/u.ptx"
#$ ptxas -arch=sm_86 "K/u.ptx" -o "K/u.cubin"
#$ fatbinary --create="K/u.fatbin" -64 "--image3=kind=elf,sm=86,file=K/u.cubin" \
"--image3=kind=ptx,sm=80,file=K/u.ptx"
#$ g++ -c -O3 "K/u.cpp" -o "K/unit.o"
""".replace("K/", "APEX_BUILD_KEPT/")


def test_the_commands_are_kept_without_their_files():
    phases = read_phases(DRY_RUN, str)
    assert phases.preprocess[HOST] == ("g++", "-E", "-DTEXT=a b")
    assert phases.cicc == {"compute_80": ("cicc", "-arch", "compute_80")}
    assert phases.images == [
        Image("--image3=kind=elf,sm=86,file=", "compute_80", "sm_86", ("ptxas", "-arch=sm_86")),
        Image("--image3=kind=ptx,sm=80,file=", "compute_80"),
    ]
    assert (phases.compile, phases.env) == (("g++", "-c", "-O3"), {"PATH": "/cuda/bin"})


@pytest.mark.parametrize(
    ("old", "new"),
    [("#$ ptxas", "#$ nvlink a\n#$ ptxas"), ("cudafe++", "other"), ("a b", "$HOME"), ("#$", "")],
)
def test_steps_that_are_not_known_are_not_followed(old, new):
    with pytest.raises(UnknownNvccStepsError):
        read_phases(DRY_RUN.replace(old, new), str)


def test_a_module_gets_its_own_kernels_and_the_libraries():
    def entry(name):
        return f".visible .entry {name}(\n.param .u64 p\n)\n{{\n// }}\n{{ asm;\n}}\nret;\n}}"

    own, other = "apex_build_file_0000000a", "apex_build_file_0000000b"
    ptx = "\n".join([entry(f"_ZN24{other}1f"), entry(f"_ZN24{own}1f"), entry("library")])
    kept = own_ptx(f'{ptx}\n.file 1 "src/a.cu"', [own], SimpleNamespace(portable=str))
    file = '.file 1 "/proc/self/cwd/src/a.cu", 315532800, 0'
    assert kept == "\n".join(["", entry(f"_ZN24{own}1f"), entry("library"), file])


def test_a_librarys_kernel_is_registered_by_every_module_however_its_cast_is_spelled():
    a, b = "apex_build_file_0000000a", "apex_build_file_0000000b"
    stub = (
        "static void __nv_cudaEntityRegisterCallback( void **__T7) {"
        f" __cudaRegisterEntry(__T7, ((void ( *)({a}::acc, int))lib<float>), _Z3libIfE, (-1));"
        f" __cudaRegisterEntry(__T7, ((void ( *)(int)){a}::own), _ZN24{a}3ownE, (-1)); }}\n"
        "static void __sti____cudaRegisterAll(void) {"
        " __cudaRegisterBinary(__nv_cudaEntityRegisterCallback); }\n"
    )
    joined = joined_stubs([(stub, {"first": [a], "second": [b]})])
    first, second = (line for line in joined.splitlines() if line.startswith("static void"))
    assert ("_Z3libIfE" in first, "3ownE" in first) == (True, True)
    assert ("_Z3libIfE" in second, "3ownE" in second) == (True, False)
