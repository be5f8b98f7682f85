import subprocess
import sys
from dataclasses import replace

import pytest

from apex_build.core import home
from apex_build.core.arch import Arch
from apex_build.core.errors import ApexBuildError
from apex_build.core.target import Runtime
from apex_build.core.toolchain import CompilerOptions
from apex_build.toolchain.compilers.bounds import Bounds
from apex_build.toolchain.compilers.cuda_paths import components
from apex_build.toolchain.compilers.selection import choose, identify, require_toolkit
from support.cuda_mirror import publish
from support.toolchains import script, write
from support.web import serving


def refusal(interpreter, cuda=True, **options):
    with pytest.raises(ApexBuildError) as caught:
        choose(CompilerOptions(**options), interpreter, cuda=cuda)
    return caught.value


def cxx_label(choice):
    """A g++ that is still to be fetched has no family."""
    return f"{getattr(choice.cxx, 'family', 'gcc')} {choice.cxx.version}"


def test_takes_torchs_cuda_although_another_is_first_on_path(machine, monkeypatch):
    first = machine.toolkit("13.0.88")
    machine.toolkit("12.4.131")
    machine.gcc("14.2.0")
    machine.gcc("13.3.0", "g++-13")
    monkeypatch.setenv("PATH", f"{first}/bin:{machine.bin}")
    choice = choose(CompilerOptions(), machine.torch("2.6.0", "12.4"), cuda=True)
    assert (choice.cuda_version, cxx_label(choice)) == ("12.4.131", "gcc 13.3.0")
    assert (choice.downloads, choice.minor_mismatch) == ((), False)
    assert choice.passed_over == (
        f"CUDA 13.0.88 in {first} (PATH): torch was built with CUDA 12.4",
        f"gcc 14.2.0 at {machine.bin}/g++: nvcc 12.4 takes gcc 13 at most",
    )


def test_plans_downloads_without_writing_anything(machine):
    machine.gcc("13.3.0")
    choice = choose(CompilerOptions(), machine.torch("2.4.1", "12.1"), cuda=True)
    nvcc, libraries, gcc = choice.downloads
    assert nvcc.startswith("nvcc 12.1 from conda-forge: about") and nvcc.endswith("EULA")
    assert "cublas, cusparse, cusolver" in libraries
    assert gcc.startswith("g++ 12 from conda-forge") and "GPL" in gcc
    assert Arch(7, 0) in choice.archs and Arch(10, 0) not in choice.archs
    assert not home.root().exists()


def test_fetches_only_the_header_that_a_toolkit_lacks(machine):
    machine.toolkit("13.0.88", without=("cuda_profiler_api.h",))
    write(machine.root / "local/cuda-13.0/include/curand_kernel.h")
    machine.gcc("12.2.0")
    torch = machine.torch("2.14.1", "13.0")
    (download,) = choose(CompilerOptions(), torch, cuda=True).downloads
    assert download.startswith("CUDA 13.0's profiler from PyPI: about 1 MB")
    finding = refusal(torch, toolchain="system").finding
    assert finding.id == "cuda-headers-missing" and "cuda_profiler_api.h" in finding.cause


def test_a_whole_toolkit_beats_an_earlier_one_that_needs_a_download(machine, monkeypatch):
    partial = machine.toolkit("12.4.99", machine.root / "partial", without=("cusparse.h",))
    monkeypatch.setenv("CUDA_HOME", str(partial))
    machine.toolkit("12.4.131")
    machine.gcc("12.2.0")
    choice = choose(CompilerOptions(), machine.torch("2.6.0", "12.4"), cuda=True)
    assert (choice.cuda_version, choice.downloads) == ("12.4.131", ())
    assert choice.passed_over[0].endswith("($CUDA_HOME): it would need a download")


def test_managed_ignores_what_is_present(machine):
    machine.toolkit("13.0.88")
    machine.gcc("12.2.0")
    choice = choose(
        CompilerOptions(toolchain="managed"), machine.torch("2.14.1", "13.0"), cuda=True
    )
    assert choice.summary[0] == "nvcc 13.0, to be fetched from PyPI"
    assert choice.summary[-1].endswith("to be fetched from conda-forge")


def test_a_minor_mismatch_is_refused_with_both_ways_out_or_allowed(machine):
    machine.toolkit("12.1.105")
    machine.toolkit("12.6.85")
    machine.gcc("12.2.0")
    torch = machine.torch("2.6.0", "12.4")
    error = refusal(torch, toolchain="system")
    assert (error.finding.id, error.exit_status) == ("cuda-minor-mismatch", 3)
    assert "leave out --toolchain system" in error.finding.fix
    assert "--allow-cuda-minor-mismatch" in error.finding.fix
    choice = choose(CompilerOptions(allow_cuda_minor_mismatch=True), torch, cuda=True)
    assert (choice.cuda_version, choice.minor_mismatch, choice.downloads) == ("12.6.85", True, ())


def test_a_major_mismatch_is_never_allowed(machine):
    machine.toolkit("13.0.88")
    torch = machine.torch("2.6.0", "12.4")
    finding = refusal(torch, toolchain="system", allow_cuda_minor_mismatch=True).finding
    assert finding.id == "cuda-major-mismatch" and "--allow" not in finding.fix


def test_prefers_the_toolkit_that_has_the_architecture(machine):
    machine.toolkit("12.4.131")
    machine.toolkit("12.8.93")
    machine.gcc("12.2.0")
    request, torch = CompilerOptions(allow_cuda_minor_mismatch=True), machine.torch("2.6.0", "12.4")
    assert choose(request, torch, cuda=True, archs=[Arch(9, 0, "a")]).cuda_version == "12.4.131"
    choice = choose(request, torch, cuda=True, archs=[Arch(12, 0)])
    assert choice.cuda_version == "12.8.93"
    assert choice.passed_over[0].endswith("it cannot compile for 12.0")


@pytest.mark.parametrize(
    ("cuda", "options", "advice"),
    [
        ("10.2", {}, "`--ext cpp_ext` and `--ext none` need no nvcc"),
        ("12.4", {"toolchain": "system"}, "leave out --toolchain system"),
        ("12.4", {"offline": True}, "apex-build download"),
    ],
)
def test_no_nvcc(cuda, options, advice, machine):
    finding = refusal(machine.torch("2.6.0", cuda), **options).finding
    assert finding.id == "nvcc-missing"
    assert f"Install CUDA {cuda}" in finding.fix and advice in finding.fix


def test_a_wrong_cuda_home_variable_is_named(machine, monkeypatch):
    toolkit = machine.toolkit("10.2.89", machine.root / "site")
    monkeypatch.setenv("CUDA_HOME", str(toolkit / "bin"))
    finding = refusal(machine.torch("1.12.1", "10.2")).finding
    assert finding.id == "cuda-home-wrong" and f"folder is {toolkit}" in finding.cause


def test_named_compilers_are_obeyed(machine):
    machine.toolkit("12.4.131")
    machine.gcc("12.2.0")
    named = {"cuda_home": machine.toolkit("12.4.99", machine.root / "é $x"), "cxx": "g++-9"}
    machine.gcc("9.5.0", "g++-9")
    for mode in ("auto", "system", "managed"):
        choice = choose(
            CompilerOptions(toolchain=mode, **named), machine.torch("2.6.0", "12.4"), cuda=True
        )
        assert (choice.cuda_version, cxx_label(choice)) == ("12.4.99", "gcc 9.5.0")


def test_named_compilers_are_refused_and_never_replaced(machine):
    machine.toolkit("12.4.131")
    machine.gcc("12.2.0")
    torch = machine.torch("2.6.0", "12.4")
    cases = [
        ({"cuda_home": machine.root / "absent"}, "cuda-home-wrong", 2),
        ({"cuda_home": machine.toolkit("13.0.88")}, "cuda-major-mismatch", 3),
        ({"cuda_home": machine.toolkit("12.6.85")}, "cuda-minor-mismatch", 3),
        ({"cxx": "absent++"}, "build-tools-missing", 2),
        ({"cxx": str(script(machine.root / "silent", "exit 0"))}, "build-tools-missing", 2),
        ({"cxx": str(machine.gcc("12.2.0", "gcc"))}, "build-tools-missing", 2),
        ({"cxx": str(machine.gcc("14.1.0", "g++-14"))}, "gcc-too-new", 3),
        ({"cxx": str(machine.gcc("8.5.0", "g++-8"))}, "gcc-too-old", 3),
    ]
    errors = [(options, refusal(torch, **options)) for options, _, _ in cases]
    assert [(options, e.finding.id, e.exit_status) for options, e in errors] == cases


def test_a_host_compiler_alone_has_no_upper_bound(machine):
    machine.gcc("16.1.0")
    choice = choose(CompilerOptions(), machine.torch("2.4.1", "12.1"), cuda=False)
    assert (cxx_label(choice), choice.cuda_version, choice.archs) == ("gcc 16.1.0", None, ())


def test_no_compiler_at_all(machine):
    finding = refusal(machine.torch("2.6.0", "12.4"), cuda=False, toolchain="system").finding
    assert finding.id == "build-tools-missing" and "Install g++" in finding.fix


def test_a_missing_python_h_names_the_package(machine):
    torch = replace(machine.torch("2.6.0", "12.4"), include_dir=machine.root)
    finding = refusal(torch, cuda=False).finding
    assert finding.id == "build-tools-missing"
    assert f"python{torch.target.python}-dev " in finding.fix


@pytest.mark.parametrize(
    ("torch", "glibcxx", "gcc"),
    [
        ("2.6.0", "3.4.34", "gcc 14"),
        ("2.6.0", "3.4.30", "gcc 12"),
        ("2.6.0", "3.4.28", "gcc 10"),
        ("2.6.0", "3.4.25", "gcc 9"),
        ("2.14.1", "3.4.25", "gcc 11"),
    ],
)
def test_the_fetched_gcc_is_as_close_to_the_targets_libstdcxx_as_torch_allows(
    torch, glibcxx, gcc, machine
):
    interpreter = replace(machine.torch(torch, "12.4"), runtime=Runtime(glibcxx=glibcxx))
    assert cxx_label(choose(CompilerOptions(), interpreter, cuda=False)) == gcc


def test_the_toolkits_own_bound_beats_the_table(machine):
    machine.toolkit("13.9.1", newest_gcc=17)
    machine.gcc("17.1.0")
    assert (
        cxx_label(choose(CompilerOptions(), machine.torch("2.14.1", "13.9"), cuda=True))
        == "gcc 17.1.0"
    )


def test_a_known_bad_pair_is_avoided(machine):
    machine.toolkit("11.5.119")
    machine.gcc("11.4.0")
    torch = machine.torch("1.11.0", "11.5")
    assert refusal(torch, toolchain="system").finding.id == "nvcc-gcc-bug"
    assert cxx_label(choose(CompilerOptions(), torch, cuda=True)) == "gcc 10"


def test_a_glibc_that_clashes_with_the_toolkit_is_avoided_unless_patched(machine):
    crt = machine.toolkit("12.8.93", newest_gcc=14) / "include/crt"
    write(crt / "math_functions.h", "extern double sinpi(double x);")
    machine.gcc("14.2.0")
    torch = replace(machine.torch("2.8.0", "12.8"), runtime=Runtime(glibc="2.41"))
    assert "sinpi" in refusal(torch, toolchain="system").finding.cause
    assert choose(CompilerOptions(), torch, cuda=True).downloads[0].startswith("g++ 14")
    assert choose(CompilerOptions(), torch, cuda=False).downloads == ()
    write(crt / "math_functions.h", "extern double sinpi(double x) noexcept(true);")
    assert choose(CompilerOptions(), torch, cuda=True).downloads == ()


def test_the_pybind11_bug_counts_only_in_a_torch_that_has_it(machine):
    torch = machine.torch("2.1.2", "12.1")
    assert Bounds(torch, "12.1.105").objection("gcc", "12.2.0") is None
    write(
        torch.torch_dir / "include/pybind11/cast.h",
        "caster.operator typename make_caster<T>::template",
    )
    assert Bounds(torch, "12.1.105").objection("gcc", "12.2.0").id == "nvcc-gcc-bug"


def test_identify_answers_only_for_what_is_named(machine):
    home, gxx = machine.toolkit("12.4.131"), machine.gcc("12.2.0")
    assert identify(CompilerOptions()) == (None, None, None)
    assert identify(CompilerOptions(cuda_home=home, cxx=str(gxx)))[:2] == ("12.4.131", "gcc 12.2.0")


def test_a_cache_hit_imports_no_search():
    code = "import sys, apex_build.pipeline.resolve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("apex_build.toolchain.compilers.")] == []


@pytest.fixture
def mirror_of_11_8(cuda_mirror, tmp_path):
    names = [*(part.archive.partition("|")[0] for part in components()), "cuda_nvcc"]
    empty = write(tmp_path / "part/LICENSE").parent
    with serving(publish(tmp_path / "m", "11.8.0", dict.fromkeys(names, empty)).parent) as url:
        yield cuda_mirror(url)


def test_cuda_11_is_planned_with_a_gxx_that_suits_it(machine, mirror_of_11_8):
    machine.gcc("12.2.0")
    nvcc, _, gcc = choose(CompilerOptions(), machine.torch("2.1.2", "11.8"), cuda=True).downloads
    assert nvcc.startswith("nvcc 11.8 from NVIDIA's archives") and gcc.startswith("g++ 11 ")


@pytest.mark.parametrize(("cuda", "id"), [("11.7", "package-missing"), ("11.3", "nvcc-missing")])
def test_another_minor_version_is_fetched_only_on_request(cuda, id, machine, mirror_of_11_8):
    torch = machine.torch("1.12.1", cuda)
    assert refusal(torch).finding.id == id
    with pytest.raises(ApexBuildError, match="--cuda-home"):
        require_toolkit(CompilerOptions(), cuda)
    options = CompilerOptions(allow_cuda_minor_mismatch=True)
    require_toolkit(options, cuda)
    choice = choose(options, torch, cuda=True)
    assert (choice.cuda_version, choice.minor_mismatch) == ("11.8", True)


def test_an_installed_cuda_11_needs_no_mirror(machine):
    machine.toolkit("11.8.89")
    choice = choose(CompilerOptions(), machine.torch("2.1.2", "11.8"), cuda=True)
    assert (choice.cuda_version, choice.passed_over) == ("11.8.89", ())
    assert choice.needed_to_plan.what == "g++ 11"


def test_only_headers_are_fetched_for_the_libraries_that_condas_torch_has(machine):
    torch = machine.torch("2.5.1", "12.6")
    write(torch.prefix / "conda-meta/cuda-cudart-12.6.77-0.json")
    for name in ("cudart", "cublas", "cusparse", "cusolver", "curand"):
        write(torch.prefix / f"lib/lib{name}.so.12")
    filler = choose(CompilerOptions(), torch, cuda=True).gap_filler
    assert (filler.megabytes, filler.deps) == (1, False)


def test_a_compiler_without_its_assembler_is_called_that(machine):
    gcc = machine.gcc("12.2.0")
    body = f'case "$1" in -c) echo "g++: cannot execute as"; exit 1;; esac; exec {gcc} "$@"'
    broken = script(machine.bin / "broken/g++", body)
    error = refusal(machine.torch("2.6.0", "12.4"), cxx=str(broken))
    assert "cannot execute as" in error.finding.cause


def test_a_cxx_too_new_for_the_nvcc_to_fetch_is_refused_before_torch_is(machine, mirror_of_11_8):
    with pytest.raises(ApexBuildError, match=r"nvcc 11\.8 takes gcc 11 at most"):
        require_toolkit(CompilerOptions(cxx=str(machine.gcc("12.2.0"))), "11.8")


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_mirror_with_a_manifest_and_no_archive_is_refused(
    as_folder, machine, mirror_of_11_8, cuda_mirror, tmp_path
):
    next(tmp_path.glob("m/cuda_nvcc/*/*.xz")).unlink()
    if as_folder:
        cuda_mirror(tmp_path / "m")
    assert refusal(machine.torch("2.1.2", "11.8")).finding.id == "package-missing"
