"""Folders and archives: one source has one identity, however it arrives."""

import io
import random
import shutil
import tarfile
import zipfile

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.core.spec import Revision
from apex_build.source import archive, content
from apex_build.source.locate import Checkout
from support.builds import UPSTREAM, redirect
from support.runs import User
from support.toolchains import write


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_the_same_source(python_only, tree, tmp_path, kind):
    file = shutil.make_archive(tmp_path / "apex-master", kind, tmp_path, tree.name)
    python_only.visitor(tmp_path / "u").build(file, "--ext", "none", "--cache-only").succeeded()


def test_the_current_folder_is_the_default_and_may_hold_the_cache(python_only, tree):
    shutil.copytree(python_only.user.home / "wheels", tree / "ci/cache")
    write(tree / "kept/sources/one/tree/setup.py")
    user = User(tree, {"APEX_BUILD_HOME": tree / "kept", **redirect(UPSTREAM, tree / "absent")})
    user.run("--ext", "none", "--cache", "ci/cache", "--cache-only").succeeded()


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


def test_a_folder_past_the_limit(user, tree):
    with (tree / "csrc/data.bin").open("wb") as sparse:
        sparse.truncate(content.MAX_BYTES + 1)
    user.build(tree).refused("source-too-large", 2)


def tar_with(file, *entries):
    with tarfile.open(file, "w") as tarred:
        for name, link, data in entries:
            entry = tarfile.TarInfo(name)
            entry.size, entry.linkname = len(data), link
            entry.type = tarfile.SYMTYPE if link else tarfile.REGTYPE
            tarred.addfile(entry, io.BytesIO(data))
    return file


@pytest.mark.parametrize(
    ("name", "link"), [("../out", ""), ("a/../../out", ""), ("C:\\out", ""), ("a/b", "../../out")]
)
def test_a_tar_that_leads_outside(tmp_path, name, link):
    file = tar_with(tmp_path / "bad.tar", ("fine", "", b""), (name, link, b""))
    with pytest.raises(ApexBuildError, match="leads outside"):
        archive.unpack(file, tmp_path / "deep/tree")
    assert list(tmp_path.iterdir()) == [file]


def test_a_zip_that_leads_outside(user, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr(str(tmp_path / "escaped"), "")
    user.build(tmp_path / "bad.zip").refused("archive-unsafe", 2)
    assert not (tmp_path / "escaped").exists()


def test_links_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MAX_BYTES", 250)
    links = [(f"link{n}", "file", b"") for n in range(3)]
    file = tar_with(tmp_path / "links.tar", ("file", "", b"x" * 100), *links)
    with pytest.raises(ApexBuildError, match="holds more than"):
        archive.unpack(file, tmp_path / "tree")


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "page"])
def test_a_damaged_archive(tmp_path, kind, damage):
    write(tmp_path / "tree/data").write_bytes(random.Random(0).randbytes(100_000))
    file = tmp_path / shutil.make_archive(tmp_path / "apex", kind, tmp_path / "tree")
    data = file.read_bytes()
    flipped = data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:]
    file.write_bytes({"cut": data[:50_000], "flipped": flipped, "page": b"<html>"}[damage])
    with pytest.raises(ApexBuildError, match="not a whole"):
        archive.unpack(file, tmp_path / "unpacked")
