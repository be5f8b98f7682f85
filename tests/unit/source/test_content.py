"""Which files count as source, and their digest."""

import random

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.core.spec import Revision
from apex_build.source import content
from apex_build.source.locate import Checkout
from support.toolchains import write


def test_a_crlf_checkout_is_the_same_source(tree, tmp_path):
    before = content.digest(tree)
    for name in content.files(tree):
        (tree / name).write_bytes((tree / name).read_bytes().replace(b"\n", b"\r\n"))
    assert content.digest(tree) == content.copy(tree, tmp_path / "copy") == before
    assert b"\r" not in (tmp_path / "copy/setup.py").read_bytes()


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *[(name, True) for name in ("apex/new.py", "csrc/v1/a.h", "apex/build/a.py", "setup.cfg")],
        *[(name, False) for name in ("build/a.cpp", "slurm-7.out", "apex/__pycache__/a.pyc")],
        *[(name, False) for name in ("apex.egg-info/PKG-INFO", "env/pyvenv.cfg", "csrc/.a.swp")],
    ],
)
def test_what_counts_as_source(tree, name, counts):
    before = content.digest(tree)
    write(tree / name, "text")
    assert (content.digest(tree) != before) == counts


def test_a_link_back_up_is_not_followed(tree):
    before = content.digest(tree)
    (tree / "apex/loop").symlink_to(tree)
    assert content.digest(tree) == before


def test_a_folder_that_is_edited_while_the_build_waits(tree, tmp_path):
    checkout = Checkout(Revision(content.digest(tree), "folder"), tree)
    write(tree / "apex/late.py")
    with pytest.raises(ApexBuildError, match="changed after"):
        checkout.copy_to(tmp_path / "copy")


def test_the_digest_that_caches_hold_does_not_change(tmp_path):
    write(tmp_path / "setup.py", "pass\n")
    write(tmp_path / "csrc/a.cu", "int a;\n")
    assert (
        content.digest(tmp_path, {"third_party/lib": "f" * 40})
        == "79731f52e8e78260e9cec188e52e5a98c6929fd501fd70d773ccafec170ee2f5"
    )


def test_a_file_is_the_same_wherever_its_chunks_end(tmp_path, monkeypatch):
    choices, file = random.Random(4).choices, write(tmp_path / "tree/a/file")
    for _ in range(100):
        file.write_bytes(data := bytes(choices(b"\r\na\0", (9, 9, 5, 1), k=12)))
        whole = content.digest(tmp_path / "tree")
        with monkeypatch.context() as patch:
            patch.setattr(content, "_CHUNK_SIZE", 3)
            assert content.copy(tmp_path / "tree", tmp_path / "copy") == whole
        expected = data if b"\0" in data else data.replace(b"\r\n", b"\n")
        assert (tmp_path / "copy/a/file").read_bytes() == expected
