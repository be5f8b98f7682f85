"""Archives that are unsafe, too large or damaged."""

import io
import os
import random
import shutil
import tarfile
import tracemalloc
import zipfile

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.source import archive, content, snapshot
from support.toolchains import write


def tar_with(file, *entries, kind=tarfile.SYMTYPE):
    with tarfile.open(file, "w") as tarred:
        for name, link, data in entries:
            entry = tarfile.TarInfo(name)
            entry.size, entry.linkname = len(data), link
            entry.type = kind if link else tarfile.REGTYPE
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


def test_links_that_lead_outside_only_together(tmp_path):
    entries = [("x/y", "..", b""), ("x/y/z", "..", b""), ("x/y/z/escaped", "file", b"")]
    with pytest.raises(ApexBuildError, match=r"leads outside|not a whole"):
        archive.unpack(tar_with(tmp_path / "bad.tar", *entries), tmp_path / "deep/tree")
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["tree"]


def test_a_link_stays_a_link(tmp_path):
    entries = [("a/link", "../b", b""), ("b/file", "", b"text")]
    archive.unpack(tar_with(tmp_path / "fine.tar", *entries), tmp_path / "tree")
    assert os.readlink(tmp_path / "tree/a/link") == "../b"


def test_hard_links_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "MAX_BYTES", 250)
    links = [(f"link{n}", "file", b"") for n in range(3)]
    file = tar_with(tmp_path / "links.tar", ("file", "", b"x" * 100), *links, kind=tarfile.LNKTYPE)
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


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])
def test_neither_an_archive_nor_a_file_is_read_whole(tmp_path, monkeypatch, method):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    size = 12 * 2**20
    with zipfile.ZipFile(tmp_path / "large.zip", "w", method) as zipped:
        zipped.writestr("apex/csrc/large.h", b"a" * size)
    tracemalloc.start()
    try:
        unpacked = snapshot.of_archive(tmp_path / "large.zip", "archive")
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()
    assert (unpacked.folder / "csrc/large.h").read_bytes() == b"a" * size
