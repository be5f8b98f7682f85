"""An apex whose compiled modules are abi3 libraries that only register operators."""

import subprocess
import zipfile

import pytest

from support.builds import phases_run
from support.runs import TARGET, User
from support.toolchains import write

SETUP = """\
import sys
from setuptools import find_packages, setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

modules = []
if "--cpp_ext" in sys.argv:
    sys.argv.remove("--cpp_ext")
if "--cuda_ext" in sys.argv:
    sys.argv.remove("--cuda_ext")
    for name in ("_amp_C", "_syncbn"):
        modules.append(CppExtension(name, [f"csrc/{name}.cpp"], py_limited_api=True))
setup(name="apex", version="0.1", packages=find_packages(), ext_modules=modules,
      cmdclass={"build_ext": BuildExtension})
"""
SOURCE = """\
#include <torch/library.h>
static int64_t value() { return %d; }
TORCH_LIBRARY_FRAGMENT(apex, m) { m.def("%s", TORCH_FN(value)); }
"""
WRAPPER = """\
import pathlib, torch, apex
torch.ops.load_library(str(next(pathlib.Path(apex.__file__).parents[1].glob("_%s.*so"))))
value = torch.ops.apex.%s
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    user, tree = User(folder), folder / "apex"
    write(tree / "setup.py", SETUP)
    for package in ("", "optimizers", "_extensions"):
        write(tree / "apex" / package / "__init__.py", "")
    write(tree / "apex/_extensions/apex_C.py", "value = lambda: 1\n")
    write(tree / "apex/_extensions/bnp.py", WRAPPER % ("bnp", "bnp"))
    for number, name in enumerate(("amp_C", "syncbn"), 2):
        write(tree / f"csrc/_{name}.cpp", SOURCE % (number, name))
        write(tree / f"apex/_extensions/{name}.py", WRAPPER % (name, name))
    run = user.build(tree, "--arch", "9.0", "--jobs", 1).succeeded()
    zipfile.ZipFile(run.wheel).extractall(folder / "site")
    return user, tree, run, folder / "site"


def test_top_level_names_work_and_a_joined_module_registers_only_its_own_operators(built):
    *_, run, site = built
    code = (
        "import torch, apex_C, amp_C; print(hasattr(torch.ops.apex, 'syncbn'));"
        "import syncbn; print(apex_C.value(), amp_C.value(), syncbn.value())"
    )
    printed = subprocess.check_output([TARGET, "-c", code], cwd=site, text=True)
    assert printed.split() == ["False", "1", "2", "3"]
    assert phases_run(run) == ["C++"]
    assert sorted(path.stem for path in site.glob("*.py")) == ["amp_C", "apex_C", "syncbn"]


def test_it_has_cpp_ext_though_that_compiles_nothing(built):
    user, tree, run, _ = built
    assert run.json["ext"] == ["cpp_ext", "cuda_ext"]
    assert user.build(tree, "--arch", "9.0", "--cache-only").succeeded().wheel == run.wheel


@pytest.mark.exhaustive
def test_a_wrapper_whose_operator_is_missing_fails_verification(built):
    user, tree, *_ = built
    write(tree / "apex/_extensions/syncbn.py", WRAPPER % ("syncbn", "other"))
    run = user.build(tree, "--arch", "9.0", "--jobs", 1)
    assert run.status and "apex._extensions.syncbn" in run.stderr
