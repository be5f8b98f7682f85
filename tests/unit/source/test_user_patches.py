"""`--patch`"""

import codecs

import pytest

from apex_build.core.errors import InputError
from apex_build.source import user_patches
from support.builds import commit, files_in, git
from support.diffs import change
from support.toolchains import write


def creation(old, new):
    return f"--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+VALUE = 2\n"


def apply(text, tree):
    user_patches.apply(user_patches.read(write(tree.parent / "my.diff", text)), tree)


def test_a_file_with_crlf_is_patched_and_keeps_its_other_lines(tree):
    write(tree / "apex/value.py").write_bytes(b"VALUE = 1\r\nOTHER = 1\r\n")
    apply(
        "--- a/apex/value.py\n+++ b/apex/value.py\n"
        + "@@ -1,2 +1,2 @@\n-VALUE = 1\n+VALUE = 2\n OTHER = 1\n",
        tree,
    )
    assert (tree / "apex/value.py").read_bytes().split() == b"VALUE = 2 OTHER = 1".split()
    assert (tree / "apex/value.py").read_bytes().endswith(b"OTHER = 1\r\n")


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


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_diff_keeps_its_bytes(tmp_path, encoding):
    data = change(after="'José Müller'").encode(encoding)
    (tmp_path / "my.diff").write_bytes(data)
    assert user_patches.read(tmp_path / "my.diff").diff == data


@pytest.mark.parametrize(
    "settings",
    [(), ("color.diff.meta=normal", "color.diff.frag=normal"), ("color.diff.new=#00ff00 bold",)],
)
def test_a_coloured_diff_has_the_clean_ones_digest(tree, tmp_path, settings):
    value = write(tree / "apex/value.py", "VALUE = 1\n")
    commit(tree)
    value.write_bytes(b"VALUE = 2 \r\n\n\tlast")
    options = [word for setting in settings for word in ("-c", setting)]
    for when in ("always", "never"):
        git(tree, *options, "diff", f"--color={when}", f"--output={tmp_path / when}")
    assert b"\x1b[" in (tmp_path / "always").read_bytes()
    coloured, clean = (user_patches.read(tmp_path / when) for when in ("always", "never"))
    assert coloured.digest == clean.digest


def test_colours_are_dropped_only_from_a_coloured_diff(tree):
    value = write(tree / "apex/value.py", "VALUE = 1\n")
    commit(tree)
    value.write_text("VALUE = 2\n")
    coloured = git(tree, "diff", "--color=always")
    value.write_text("VALUE = 1\n")
    apply(coloured, tree)
    apply(change().replace("= 2", "= '\x1b[1m'").replace("= 1", "= 2"), tree)
    assert value.read_text() == "VALUE = '\x1b[1m'\n"
