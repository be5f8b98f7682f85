"""A cached wheel is a hit only if all that its build read is the same."""

import shutil
import zipfile

import pytest

from apex_build.core.toolchain import Toolkit
from apex_build.toolchain.compilers.toolkits import find_toolkits
from support.builds import Environment, files_in
from support.odd_packages import answering, odd_tree
from support.runs import User
from support.toolchains import script, toolkit_with, write
from support.trees import KERNEL

OPTIONS = ("--package", "odd", "--arch", "8.0,9.0")
SETUP_PY = """
import torch
home, threads = os.environ["HOME"], os.getenv("NVCC_THREADS")
flags = {
    "VALUE": os.environ.get("ODD_VALUE", "0"),
    "FAMILY": len([name for name in os.environ if name.startswith("ODD_WITH_")]),
    "MAJOR": torch.cuda.get_device_capability()[0],
    "SETTING": Path(%(outside)r, "setting").read_text(),
    "FLAGS": len(os.environ.get("CFLAGS", "")),
}
Path("odd/seen.txt").write_text(repr(flags))
extension = CUDAExtension("odd._C", ["csrc/a.cpp", "csrc/k.cu"], include_dirs=[%(outside)r])
odd(ext_modules=[extension], package_data={"odd": ["seen.txt"]})
"""
PROBE_ALIAS = "#define FMT_HAS_INCLUDE(x) __has_include(x)\n"
INCLUDES = "#include <stdio.h>\n#include <near.h>\n#include <in_prefix.h>\nint value();"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A folder with all that a build has read, the user who built it, and that run."""
    folder = tmp_path_factory.mktemp("conditions")
    outside, environment = folder / "outside", Environment.make(folder / "env")
    write(outside / "near.h", '#define FAR "far.h"\n#include FAR\n')
    write(outside / "far.h", f'{PROBE_ALIAS}#if FMT_HAS_INCLUDE("later.h")\n#endif\n')
    write(outside / "setting", "1")
    write(environment.folder / "include/in_prefix.h")
    files = {
        "csrc/a.cpp": answering("value()", INCLUDES),
        "csrc/k.cu": KERNEL % {"name": "value", "value": 9},
    }
    odd_tree(folder, SETUP_PY % {"outside": str(outside)}, files)
    real = next(each.home for each in find_toolkits() if isinstance(each, Toolkit))
    cuda = toolkit_with(real, folder / "cuda", cicc=None)
    (cuda / "bin/nvcc").unlink()
    script(cuda / "bin/nvcc", f'exec {real}/bin/nvcc "$@"')
    variables = {
        "CUDA_HOME": cuda,
        "APEX_BUILD_PYTHON": environment.python,
        "CXX": script(folder / "bin/c++", 'exec g++ "$@"'),
        "ODD_VALUE": "17",
        "ODD_WITH_A": "1",
        "CFLAGS": "-DNEVER",
    }
    user = User(folder / "user", variables)
    return folder, user, user.build(folder / "odd", *OPTIONS).succeeded()


def miss(first, *options, **env):
    """Return why a dry run misses the cache, or None for a hit."""
    run = first[1].build(first[0] / "odd", *(options or OPTIONS), "--dry-run", env=env).succeeded()
    return run.json["plan"][2] if run.json["cache"] == "miss" else None


def test_exported_variables_reach_setup_py_but_cflags_is_only_named(first):
    seen = eval(zipfile.ZipFile(first[2].wheel).read("odd/seen.txt"))
    assert seen == {"VALUE": "17", "FAMILY": 1, "MAJOR": 9, "SETTING": "1", "FLAGS": 0}
    assert "--env CFLAGS" in first[2].stderr
    assert "NEVER" not in first[2].stderr


def test_what_differs_between_colleagues_does_not_count(first, tmp_path):
    assert not miss(first, HOME=tmp_path, NVCC_THREADS=9, CFLAGS="-O0", UNREAD=1)


@pytest.mark.parametrize(
    ("name", "said"), [("ODD_VALUE", "ODD_VALUE"), ("ODD_WITH_B", "ODD_WITH_*")]
)
def test_a_variable_that_it_reads_counts(first, name, said):
    assert f"another value of {said}" in miss(first, **{name: "18"})


@pytest.mark.parametrize(
    "name",
    [
        *("outside/far.h", "outside/later.h", "outside/setting", "env/include/in_prefix.h"),
        *("bin/c++", "cuda/bin/nvcc"),
    ],
)
def test_a_file_outside_the_tree_counts(first, name):
    path = first[0] / name
    before = path.read_bytes() if path.exists() else None
    path.write_bytes((before or b"") + b"\n")
    try:
        assert path.name in miss(first)
    finally:
        path.unlink() if before is None else path.write_bytes(before)
    assert not miss(first)


def test_another_wrapper_counts(first, tmp_path):
    assert "wrapper" in miss(first, CXX=script(tmp_path / "c++", 'exec g++ -DOTHER "$@"'))
    assert "wrapper" in miss(first, CXX="")


def test_the_gpu_that_it_was_shown_counts(first):
    assert "another GPU" in miss(first, "--package", "odd", "--arch", "8.0")
    assert not miss(first, "--package", "odd", "--arch", "9.0")


def test_a_node_without_compilers_or_headers_is_served(first, tmp_path):
    folder, user, _ = first
    shutil.move(folder / "outside", tmp_path)
    try:
        user.build(
            folder / "odd", *OPTIONS, env={"PATH": tmp_path, "CXX": "", "CUDA_HOME": ""}
        ).succeeded()
    finally:
        shutil.move(tmp_path / "outside", folder)


def test_the_wheel_keeps_no_condition(first, tmp_path):
    zipfile.ZipFile(first[2].wheel).extractall(tmp_path)
    assert not any(b"/outside/far.h" in data for data in files_in(tmp_path).values())
