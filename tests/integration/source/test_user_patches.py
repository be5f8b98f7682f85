"""`--patch`"""

import codecs
import zipfile

import pytest

from apex_build.core.errors import InputError
from apex_build.source import user_patches
from support.builds import commit, files_in
from support.toolchains import write


def change(old="a/apex/value.py", new="b/apex/value.py", before=1, after=2):
    return f"--- {old}\n+++ {new}\n@@ -1 +1 @@\n-VALUE = {before}\n+VALUE = {after}\n"


def creation(old, new):
    return f"--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+VALUE = 2\n"


def apply(text, tree):
    user_patches.apply(user_patches.read(write(tree.parent / "my.diff", text)), tree)


def test_patches_apply_in_order_to_a_crlf_tree_and_are_part_of_the_key(user, tree, tmp_path):
    (tree / "apex/value.py").write_bytes(b"VALUE = 1\r\n")
    (tmp_path / "1.diff").write_bytes(change().replace("\n", "\r\n").encode())
    second = write(tmp_path / "2.diff", change(before=2, after=3))
    options = ("--ext", "none", "--patch", tmp_path / "1.diff")
    run = user.build(tree, *options, "--patch", second).succeeded()
    assert zipfile.ZipFile(run.wheel).read("apex/value.py") == b"VALUE = 3\n"
    user.build(tree, *options, "--patch", second, "--cache-only").succeeded()
    user.build(tree, *options, "--cache-only").refused("cache-miss", 3)


def test_changes_to_files_that_no_build_reads_are_skipped(tree):
    write(tree / "apex/value.py", "VALUE = 1\n")
    diff = change() + change("a/notes[1].txt", "b/notes[1].txt") + change("a/dist/x", "b/dist/x")
    patch = user_patches.read(write(tree.parent / "my.diff", diff))
    user_patches.apply(patch, tree, uncopied=["notes[1].txt", "dist"])
    assert (tree / "apex/value.py").read_text() == "VALUE = 2\n"


def test_one_that_does_not_apply(user, tree, tmp_path):
    run = user.build(tree, "--ext", "none", "--patch", write(tmp_path / "my.diff", change()))
    assert "apex/value.py" in run.refused("patch-failed", 2).stderr


@pytest.mark.parametrize(
    "text",
    [
        change(),
        change("apex/value.py", "apex/value.py"),
        change("./apex/value.py", "./apex/value.py"),
        change("apex/value.py.orig\t2024-01-01 10:00:00", "apex/value.py\t2024-01-02 10:00:00"),
        change("apex/apex/value.py", "apex-fixed/apex/value.py"),
        "Subject: [PATCH] Two\n\n---\n" + change() + "-- \n2.39.5\n",
        change("a/.github/ci.py", "b/.github/ci.py") + change(),
    ],
)
def test_diffs_as_different_tools_write_them(tree, text):
    value = write(tree / "apex/value.py", "VALUE = 1\n")
    commit(tree.parent)  # git would skip every file of a folder inside a repository
    apply(text, tree)
    assert value.read_text() == "VALUE = 2\n"


@pytest.mark.parametrize("new", ["b/apex/value.py", "w/apex/value.py", "apex/value.py"])
def test_a_new_file_lands_in_its_place(tree, new):
    apply(creation("/dev/null", new), tree)
    assert (tree / "apex/value.py").read_text() == "VALUE = 2\n"


@pytest.mark.parametrize("new", ["b/../outside.py", "b/setup.py"])
def test_a_new_file_outside_the_tree_or_over_another(tree, new):
    before = files_in(tree)
    with pytest.raises(InputError, match="does not apply"):
        apply(creation("/dev/null", new), tree)
    assert files_in(tree) == before
    assert not (tree.parent / "outside.py").exists()


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + change().encode(),
        change().replace("\n", "\r\n").encode("utf-16"),
        change().encode("utf-16-le"),
        change().encode("utf-16-be"),
        change().replace("\n", "\r").encode(),
        change().rstrip().encode(),
    ],
)
def test_a_file_as_editors_save_it(tmp_path, data):
    (tmp_path / "my.diff").write_bytes(data)
    assert user_patches.read(tmp_path / "my.diff").diff == change().encode()


@pytest.mark.parametrize("size", [0, 10, user_patches.MAX_BYTES + 1])
def test_a_file_that_is_no_diff(tmp_path, size):
    with pytest.raises(InputError, match=r"not a unified diff|larger than"):
        user_patches.read(write(tmp_path / "my.diff", "x" * size))
