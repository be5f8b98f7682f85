"""Which files count as source, and their digest."""

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.source import content, digest_v1
from apex_build.source.content import Tree
from support.toolchains import write


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *[(name, True) for name in ("apex/new.py", "apex/build/a.py", "config.json", ".a/.b")],
        *[(name, False) for name in ("build/a.cpp", "slurm-7.out", "apex/__pycache__/a.pyc")],
        *[(name, False) for name in ("apex.egg-info/PKG-INFO", "env/pyvenv.cfg", "csrc/.a.swp")],
    ],
)
def test_what_counts_as_source(tree, name, counts):
    before = Tree(tree).digest()
    write(tree / name, "text")
    assert (Tree(tree).digest() != before) == counts


def test_line_ends_modes_and_links_all_count(tmp_path):
    file, other = write(tmp_path / "a", "a\n"), write(tmp_path / "b", "a\n")
    changes = [
        lambda: None,
        lambda: file.chmod(0o755),
        lambda: file.write_bytes(b"a\r\n"),
        lambda: (file.unlink(), file.symlink_to(other.name)),
    ]
    assert len({(change(), Tree(tmp_path).digest())[1] for change in changes}) == len(changes)


def test_a_copy_has_the_same_digest_and_no_link_out(tree, tmp_path):
    write(tmp_path / "outside/a.h", "a")
    (tree / "apex/loop").symlink_to(tree)
    (tree / "out").symlink_to("../outside")
    (tree / "in").symlink_to("csrc")
    Tree(tree).copy(copy := tmp_path / "deep/copy")
    assert Tree(copy, is_whole=True).digest() == Tree(tree).digest()
    assert [path.name for path in copy.iterdir() if path.is_symlink()] == ["in"]
    assert (copy / "out/a.h").read_text() == "a"


def test_a_large_file_is_an_extra_and_many_are_refused(tree, monkeypatch):
    with (tree / "data.bin").open("wb") as sparse:
        sparse.truncate(content.MAX_BYTES + 1)
    assert Tree(tree).extras == ["data.bin"]
    monkeypatch.setattr(content, "MAX_FILES", 5)
    with pytest.raises(ApexBuildError, match="holds more than"):
        Tree(tree).digest()


def test_the_digests_that_caches_hold_do_not_change(tmp_path):
    write(tmp_path / "setup.py", "pass\n")
    write(tmp_path / "csrc/a.cu", "int a;\n")
    plain = Tree(tmp_path).digest()
    assert plain == digest_v1.digest(Tree(tmp_path), {})
    write(tmp_path / "csrc/a.cu", "").write_bytes(b"int a;\r\n")
    for name in ("notes.txt", ".github/ci.yml", "csrc/.hidden", "csrc/a.log"):
        write(tmp_path / name)
    assert (
        digest_v1.digest(Tree(tmp_path, is_whole=True), {"third_party/lib": "f" * 40})
        == "79731f52e8e78260e9cec188e52e5a98c6929fd501fd70d773ccafec170ee2f5"
    )


def test_what_lies_around_a_subdirectory_is_an_extra(tmp_path):
    for name in ("top.txt", "a/near/x", "a/ops/setup.py", "a/ops/build/lib.x/y", "a/ops/dist/z"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    tree = Tree(tmp_path, subdirectory="a/ops")
    assert tree.names == ["a/", "a/ops/", "a/ops/setup.py"]
    assert sorted(tree.extras) == ["a/near", "a/ops/build", "a/ops/dist", "top.txt"]
