"""`--ext all`, submodules and architecture limits."""

import zipfile

import pytest

from support.builds import commit, git
from support.toolchains import downloads_home, write
from support.trees import MODULE, edit, light_tree

MORE = """
if "--skipped" in sys.argv:
    sys.argv.remove("--skipped")
    __import__("warnings").warn("Skip `--skipped`: it wants a newer cuDNN")
if "--broken" in sys.argv:
    sys.argv.remove("--broken")
    modules.append(CppExtension("broken", ["csrc/broken.cpp"]))
if "--unbound" in sys.argv:
    sys.argv.remove("--unbound")
    modules.append(CppExtension("unbound", ["csrc/unbound.cpp"]))
if "--headerless" in sys.argv:
    sys.argv.remove("--headerless")
    modules.append(CppExtension("headerless", ["csrc/headerless.cpp"]))
if "--vendored" in sys.argv:
    sys.argv.remove("--vendored")
    folder = os.path.join(HERE, "third_party/%s/include")
    modules.append(CppExtension("vendored", ["csrc/vendored.cpp"], include_dirs=[folder]))

setup("""


def tree_with_more(folder, submodule="library", url="../library", include="<library.h>"):
    tree = light_tree(folder)
    edit(tree / "setup.py", "\nsetup(", MORE % submodule)
    write(tree / "csrc/broken.cpp", "int f() { return missing; }\n")
    write(tree / "csrc/unbound.cpp", MODULE % ("int nowhere();", "nowhere()"))
    write(tree / "csrc/headerless.cpp", "#include <cudnn.h>\n")
    write(tree / "csrc/vendored.cpp", MODULE % (f"#include {include}", "1"))
    listing = f'[submodule "s"]\n\tpath = third_party/{submodule}\n\turl = {url}\n'
    write(tree / ".gitmodules", listing)
    return tree


def test_all_builds_what_it_can_and_gives_a_reason_for_the_rest(user, tmp_path):
    tree = tree_with_more(tmp_path / "tree")
    edit(tree / "setup.py", '"arch=compute_70,code=sm_70"', '"arch=compute_90,code=sm_90"')
    run = user.build(tree, "--ext", "all", "--arch", "8.0,9.0").succeeded()
    assert run.json["ext"] == ["cpp_ext", "cuda_ext", "xentropy"]
    reasons = run.json["left_out"]
    assert reasons.keys() == {"broken", "headerless", "skipped", "unbound", "vendored"}
    assert "import unbound: " in reasons["unbound"]
    assert not any("unbound" in name for name in zipfile.ZipFile(run.wheel).namelist())
    assert reasons["broken"].startswith("it does not compile: csrc/broken.cpp:1:")
    assert "install nvidia-cudnn-cu13" in reasons["headerless"]
    assert "newer cuDNN" in reasons["skipped"]
    assert "git submodule update" in reasons["vendored"]
    assert "fused_layer_norm_cuda is limited to 9.0" in run.stderr
    assert user.build(tree, "--ext", "all", "--arch", "8.0,9.0").json["left_out"] == reasons


@pytest.mark.parametrize("name", ["skipped", "headerless", "vendored"])
def test_one_that_is_asked_for_by_name_is_refused_before_compiling(user, tmp_path, name):
    run = user.build(tree_with_more(tmp_path / "tree"), "--ext", f"cpp_ext,{name}", "--arch", "9.0")
    run.refused("extension-unavailable", 3)
    assert "Compiling" not in run.stderr


@pytest.mark.exhaustive
def test_a_submodule_is_fetched_only_for_the_extension_that_needs_it(user, tmp_path):
    write(tmp_path / "library/include/library.h", "int library;\n")
    pin = commit(tmp_path / "library")
    tree = tree_with_more(tmp_path / "tree")
    (tree / "third_party/library").mkdir(parents=True)
    commit(tree)
    git(tree, "update-index", "--add", "--cacheinfo", f"160000,{pin},third_party/library")
    commit(tree)
    user.build(tree.as_uri(), "--ext", "none").succeeded()
    assert len(list((user.home / "mirrors").glob("[!.]*"))) == 1
    run = user.build(tree.as_uri(), "--ext", "vendored", "--arch", "9.0").succeeded()
    assert "Fetching the submodule third_party/library" in run.stderr


def test_a_submodule_that_could_not_be_downloaded_is_not_passed_over_by_all(user, tmp_path):
    tree = tree_with_more(tmp_path / "tree", "cutlass")
    options = ("--source", tree, "--ext", "all", "--arch", "9.0", "--offline", "--json")
    assert "cutlass" in user.run("download", *options).refused("offline", 3).stderr


@pytest.mark.exhaustive
def test_nvidias_wheel_stands_in_for_an_empty_submodule(user, tmp_path, pytestconfig):
    overlays = downloads_home(pytestconfig) / "overlays"
    overlays.mkdir(parents=True, exist_ok=True)
    user.home.mkdir(parents=True)
    (user.home / "overlays").symlink_to(overlays)
    tree = tree_with_more(tmp_path / "tree", "cutlass", include="<cutlass/version.h>")
    run = user.build(tree, "--ext", "vendored", "--arch", "9.0").succeeded()
    assert "using nvidia-cutlass==" in run.stderr
