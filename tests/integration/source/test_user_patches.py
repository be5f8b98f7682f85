"""`--patch`"""

import zipfile

from support.diffs import change
from support.toolchains import write


def test_patches_apply_in_order_to_a_crlf_tree_and_are_part_of_the_key(user, tree, tmp_path):
    (tree / "apex/value.py").write_bytes(b"VALUE = 1\r\n")
    (tmp_path / "1.diff").write_bytes(change().replace("\n", "\r\n").encode())
    second = write(tmp_path / "2.diff", change(before=2, after=3))
    options = ("--ext", "none", "--patch", tmp_path / "1.diff")
    run = user.build(tree, *options, "--patch", second).succeeded()
    assert zipfile.ZipFile(run.wheel).read("apex/value.py") == b"VALUE = 3\n"
    user.build(tree, *options, "--patch", second, "--cache-only").succeeded()
    user.build(tree, *options, "--cache-only").refused("cache-miss", 3)


def test_one_that_does_not_apply(user, tree, tmp_path):
    run = user.build(tree, "--ext", "none", "--patch", write(tmp_path / "my.diff", change()))
    assert "apex/value.py" in run.refused("patch-failed", 2).stderr
