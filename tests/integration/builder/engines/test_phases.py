"""nvcc's phases, each stored under its own inputs, on trees that compile in seconds."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from same_kernels import kernels

from support.builds import phases_run, with_objects_of
from support.runs import User
from support.toolchains import script, write
from support.trees import answers, joinable_tree
from support.web import serving

EXT = ("--ext", "cuda_ext", "--jobs", "1")
MODULES = ("amp_C", "fused_layer_norm_cuda")
LIST_UNITS = 'print("left:", *glob.glob("../units/**/*.*", recursive=True))\n'


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A cold build for 9.0 into a shared cache: its user, tree, cache and run."""
    folder = tmp_path_factory.mktemp("phases")
    user, tree, cache = User(folder / "user"), joinable_tree(folder / "tree"), folder / "shared"
    with (tree / "setup.py").open("a") as setup:
        setup.write(LIST_UNITS)
    return user, tree, cache, user.build(tree, *EXT, "--arch", "9.0", "--cache", cache)


def test_the_host_side_is_compiled_once_and_each_kernel_with_its_own_flags(first, tmp_path):
    run = first[3]
    assert phases_run(run) == ["C++", "C++", "cicc", "cicc", "cudafe++", "host", "ptxas", "ptxas"]
    assert answers(run, tmp_path / "out", *MODULES) == ["2", "3"]
    adam, norm = (kernels(next((tmp_path / "out").glob(f"{name}.*"))) for name in MODULES)
    assert adam.keys() == norm.keys() and adam != norm


def test_large_intermediate_files_do_not_pile_up(first):
    left = re.findall(r"(?m)^left: (.*)", Path(first[3].json["log"]).read_text())[-1].split()
    assert {Path(name).suffix for name in left} == {".cu", ".cpp", ".h", ".d", ".o", ".map"}
    assert not [name for name in left if name.endswith("/host.cpp")]


@pytest.mark.exhaustive
def test_a_gxx_with_its_headers_outside_usr_takes_the_same_shortcuts(first, user, tmp_path):
    """As a cluster's module or Red Hat's toolset has them."""
    probe = ["g++", "-E", "-v", "-x", "c++", "/dev/null"]
    lines = subprocess.run(probe, capture_output=True, text=True).stderr.splitlines()
    folders = [line.strip() for line in lines if line.startswith(" /") and "/c++/" in line]
    copies = [shutil.copytree(path, tmp_path / f"gcc/{n}") for n, path in enumerate(folders)]
    flags = " ".join(f"-isystem {copy}" for copy in copies)
    own = f'case " $* " in *" -nostdinc "*) ;; *) set -- -nostdinc++ {flags} "$@";; esac'
    gxx = script(tmp_path / "gcc/bin/g++", f'{own}\nexec {shutil.which("g++")} "$@"')
    tree = joinable_tree(tmp_path / "tree")
    for path in tree.glob("csrc/*.cu"):
        path.write_text(f"#include <vector>\n{path.read_text()}std::vector<int> {path.stem}();\n")
    run = user.build(tree, *EXT, "--arch", "9.0", "--cxx", gxx)
    assert phases_run(run) == phases_run(first[3])


def test_another_architecture_compiles_only_its_device_code_and_a_subset_nothing(first, tmp_path):
    user = with_objects_of(first[0], tmp_path / "user")
    more = user.build(first[1], *EXT, "--arch", "9.0;10.0+PTX")
    assert phases_run(more) == ["cicc", "cicc", "ptxas", "ptxas"]
    assert "hold sm_90, sm_100, compute_100" in more.stderr
    subset = user.build(first[1], *EXT, "--arch", "10.0", "--rebuild")
    assert (phases_run(subset), subset.json["compiled"]) == ([], 0)
    assert "hold sm_100\n" in subset.stderr


@pytest.mark.parametrize("over_http", [False, True])
def test_another_machine_compiles_nothing_and_gets_the_same_bytes(over_http, first, user):
    _, tree, cache, run = first
    with serving(cache) as url:
        options = ("--arch", "9.0", "--rebuild", "--cache", url if over_http else cache)
        again = user.build(tree, *EXT, *options)
    assert phases_run(again) == []
    assert again.wheel.read_bytes() == run.wheel.read_bytes()


@pytest.mark.exhaustive
def test_a_damaged_shared_object_is_replaced_and_prune_covers_them(first, user, tmp_path):
    cache = shutil.copytree(first[2], tmp_path / "shared")
    for stored in cache.glob("objects-v1/*/*.o"):
        stored.write_bytes(stored.read_bytes()[::-1])
    damaged = user.run("cache", "verify", "--cache", cache, "--json").json["damaged"]
    assert len(damaged) == len(list(cache.glob("objects-v1/*/*.o")))
    options = (*EXT, "--arch", "9.0", "--rebuild", "--cache", cache)
    run = user.build(first[1], *options)
    assert phases_run(run) == phases_run(first[3])
    assert run.stderr.count("is damaged") == 1
    assert run.wheel.read_bytes() == first[3].wheel.read_bytes()
    assert phases_run(User(tmp_path / "third").build(first[1], *options)) == []

    mine = write(cache / "objects-v1/notes.txt")
    removed = user.run("cache", "prune", "--all", "--cache", cache, "--json").json["removed"]
    assert "objects" in {item["kind"] for item in removed}
    assert list(cache.glob("objects-v1/**/*")) == [mine]


@pytest.mark.exhaustive
def test_a_cuda_file_with_no_device_code_costs_cicc_nothing(first, tmp_path):
    tree, user = joinable_tree(tmp_path / "tree"), with_objects_of(first[0], tmp_path / "user")
    device_only = '#ifdef __CUDA_ARCH__\nstatic_assert(false, "cicc has read this");\n#endif\n'
    code = f"#include <c10/macros/Export.h>\n{device_only}int normalised() {{ return 3; }}\n"
    write(tree / "csrc/layer_norm_kernel.cu", code)
    run = user.build(tree, *EXT, "--arch", "9.0").succeeded()
    assert answers(run, tmp_path / "out", *MODULES) == ["2", "3"]
