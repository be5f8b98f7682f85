"""A package whose setup.py lies in a subfolder, and reads what lies around it."""

import shutil
import zipfile

import pytest

from support.builds import commit, git
from support.odd_packages import HEADER, answering, write_all
from support.toolchains import write

OPTIONS = ("--ext", "cpp_ext", "--json")
SETUP_PY = """
version = open("../../VERSION").read().strip()
options = dict(include_dirs=["../../include"], extra_compile_args=["-std=c++14"])
odd(version=version, ext_modules=[module(source="../../src/a.cpp", **options)])
"""
FILES = {
    "VERSION": "4.5\n",
    "train.py": "",
    "include/v.h": "#define V 6\n",
    "src/a.cpp": answering("V", "#include <v.h>"),
    "bindings/torch/setup.py": HEADER + SETUP_PY,
    "bindings/torch/setup.cfg": "[metadata]\nname = odd\n",
    "bindings/torch/odd/__init__.py": "",
}


def download(user, source):
    return user.run("download", "--package", "odd", "--source", source, *OPTIONS)


@pytest.mark.parametrize(
    "kind",
    ["url", *(pytest.param(k, marks=pytest.mark.exhaustive) for k in ("archive", "no git"))],
)
def test_it_reaches_a_recipe_with_its_repairs(kind, user, tmp_path):
    tree = write_all(tmp_path / "tree", FILES)
    if kind == "url":
        commit(tree)
    source = {
        "url": f"git+{tree.as_uri()}#subdirectory=bindings/torch",
        "archive": f"{shutil.make_archive(tree, 'zip', tree)}#subdirectory=bindings/torch",
        "no git": tree / "bindings/torch",
    }[kind]
    repairs = download(user, source).succeeded().json["patches"]
    assert [rule["files"] for rule in repairs if rule["files"]] == [["bindings/torch/setup.py"]]


@pytest.mark.exhaustive
def test_only_what_the_build_reads_around_it_counts(user, tmp_path):
    commit(tree := write_all(tmp_path / "tree", FILES))

    def build(*options):
        return user.run("build", tree / "bindings/torch", *OPTIONS, *options).succeeded()

    write(tree / "train.py", "edited = True")
    wheel = build().wheel
    assert wheel.name.startswith("odd-4.5+") and "dirty" not in wheel.name
    assert any(name.startswith("odd/_C.") for name in zipfile.ZipFile(wheel).namelist())
    write(tree / "runs/checkpoint.pt", "new")
    assert build("--dry-run").json["cache"] == "hit"
    write(tree / "include/v.h", "#define V 7\n")
    assert build("--dry-run").json["cache"] == "miss"


@pytest.mark.exhaustive
def test_an_empty_submodule_that_setup_py_asserts_is_named(user, tmp_path):
    commit(write_all(tmp_path / "lib", {"lib.h": ""}))
    setup_py = f"{HEADER}assert os.path.exists('../lib/lib.h')\nodd(packages=None)"
    tree = write_all(tmp_path / "tree", {"ops/setup.py": setup_py, "ops/csrc/a.cpp": answering(1)})
    commit(tree)
    git(tree, "-c", "protocol.file.allow=always", "submodule", "add", "../lib", "lib")
    commit(tree)
    git(tmp_path, "clone", tree, "clone")
    failed = download(user, tmp_path / "clone/ops").refused("setup-failed", 1)
    assert "the submodule lib, which is empty" in failed.stderr
    download(user, f"{tree.as_uri()}#subdirectory=ops").succeeded()
