"""One commit is one source, and what git ignores counts exactly if the build looks for it."""

import shutil
import zipfile

import pytest

from support.builds import commit, git
from support.odd_packages import Case, answering, write_all
from support.runs import User

OPTIONS = ("--package", "odd", "--ext", "cpp_ext")
SETUP_PY = """
if os.path.exists("local.json"):
    print(open("local.json").read())
assert os.path.exists("third_party/lib/lib.h")
odd(package_data={"odd": ["*.so", "*.txt"]}, ext_modules=[module(include_dirs=["third_party/lib"])])
"""
FILES = {
    ".gitignore": "*.so\n*.json\n/data\n*.h\n",
    ".gitattributes": "odd/a.txt export-ignore\nodd/b.txt export-subst\n",
    "odd/a.txt": "a",
    "odd/b.txt": "$Format:%H$",
    "csrc/a.cpp": answering(
        "LIB", '#include "../third_party/lib/lib.h"\n#if 0\n#include "x.h"\n#endif'
    ),
}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A repository with a submodule, and the user who has built it from its URL."""
    folder = tmp_path_factory.mktemp("extras")
    commit(write_all(folder / "lib", {"lib.h": "#define LIB 5\n"}))
    tree = Case(SETUP_PY, FILES, "v1", {}, "fast", "5").write(folder / "odd")
    git(tree, "-c", "protocol.file.allow=always", "submodule", "add", "../lib", "third_party/lib")
    commit(tree)
    user = User(folder / "user")
    return user, tree, user.build(tree.as_uri(), *OPTIONS).succeeded()


@pytest.fixture
def clone(first, tmp_path):
    git(tmp_path, "-c", "protocol.file.allow=always", "clone", "--recursive", first[1], "clone")
    return tmp_path / "clone"


def cache(user, source, *options):
    return user.build(source, *OPTIONS, "--dry-run", *options).succeeded().json["cache"]


def test_a_url_gives_what_a_clone_holds(first):
    wheel = zipfile.ZipFile(first[2].wheel)
    assert (wheel.read("odd/a.txt"), wheel.read("odd/b.txt")) == (b"a", b"$Format:%H$")
    assert ".dirty." not in first[2].wheel.name


def test_a_clean_clone_and_its_ref_are_the_same_source(first, clone):
    assert cache(first[0], clone) == cache(first[0], clone, "--ref", "HEAD") == "hit"


def test_logs_and_data_sets_cost_nothing(first, clone):
    clutter = ("train.log", "slurm-1.out", "notes.md", "other.json", "odd/a.json", ".idea/a")
    write_all(clone, dict.fromkeys((*clutter, "build/lib.linux/odd/old.py", "data/a.py"), "text"))
    with (clone / "data/set.bin").open("wb") as sparse:
        sparse.truncate(10**11)
    assert cache(first[0], clone) == "hit"


@pytest.mark.parametrize(
    "name",
    ["local.json", "odd/new.so", "csrc/x.h", "odd/new.py", "setup.cfg", "third_party/lib/lib.h"],
)
def test_what_the_build_would_read_or_pack_is_a_miss(first, clone, name):
    assert cache(first[0], write_all(clone, {name: "\n"})) == "miss"


def test_a_clone_without_its_submodule_is_another_source(first, clone):
    git(clone, "submodule", "deinit", "--all")
    assert cache(first[0], clone) == "miss"


def test_a_wheel_with_an_ignored_file_says_so_and_serves_only_that_file(first, clone, tmp_path):
    user = User(tmp_path / "user")
    shutil.copytree(first[0].home / "objects", user.home / "objects")
    run = user.build(write_all(clone, {"odd/new.so": "one"}), *OPTIONS).succeeded()
    assert ".dirty." in run.wheel.name
    assert zipfile.ZipFile(run.wheel).read("odd/new.so") == b"one"
    assert cache(user, clone) == "hit"
    assert cache(user, first[1].as_uri()) == cache(user, clone, "--ref", "HEAD") == "miss"
    assert cache(user, write_all(clone, {"odd/new.so": "two"})) == "miss"


@pytest.mark.exhaustive
@pytest.mark.parametrize("folder", [".", "sub/folder"])
def test_a_version_from_git_follows_the_tags(user, tmp_path, folder):
    setup_py = 'odd(version=subprocess.getoutput("git describe --tags --dirty"))'
    tree = Case(setup_py, {}, None, {}, "fast", "1").write(tmp_path / "top" / folder)
    commit(write_all(tmp_path / "top", {"README": ""}), "1.0")
    assert user.build(tree, *OPTIONS).succeeded().wheel.name.startswith("odd-1.0+")
    assert cache(user, tree) == "hit"
    git(tree, "tag", "-a", "-m", "Another", "2.0")
    source = (tmp_path / "top").as_uri() if folder == "." else tree
    assert user.build(source, *OPTIONS).succeeded().wheel.name.startswith("odd-2.0+")


def test_programs_and_git_work_in_a_submodule(first, clone, user):
    git(clone / "third_party/lib", "tag", "9.9")
    setup_py = """
    inside = dict(cwd="third_party/lib", text=True)
    assert subprocess.check_output(["git", "describe", "--tags"], **inside) == "9.9\\n"
    assert "LIB" in subprocess.check_output("cat third_party/*/*.h", shell=True, text=True)
    odd()
    """
    Case(setup_py, {}, None, {}, "fast", "1").write(clone)
    user.run("download", "--source", clone, *OPTIONS).succeeded()


def test_what_it_only_overwrites_or_runs_beside_is_no_edit_and_the_branch_counts(user, tmp_path):
    setup_py = """
    Path("odd/version.py").write_text(repr(subprocess.getoutput("git branch --show-current")))
    os.system("true")
    odd()
    """
    files = {".gitignore": "version.py\n*.pt\n"}
    tree = Case(setup_py, files, "v1", {"odd/version.py": "old"}, "fast", "1").write(
        tmp_path / "odd"
    )
    for number in range(30):
        with (tree / f"csrc/{number}.pt").open("wb") as sparse:
            sparse.truncate(9 * 10**7)
    run = user.build(tree, *OPTIONS).succeeded()
    assert (".dirty." in run.wheel.name, "Starting again" in run.stderr) == (False, False)
    assert cache(user, tree) == "hit"
    git(tree, "checkout", "-q", "-b", "other")
    assert cache(user, tree) == "miss"
