"""After a linked folder, `..` leads to the parent of its target."""

import os

import pytest

from apex_build.builder.includes import include_scanner
from apex_build.builder.workspace import Workspace
from support.rules import write_tree

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs links")


@pytest.fixture
def root(tmp_path):
    files = {"impl/inner/a.cpp": '#include "../a.h"\r\n', "impl/a.h": "right", "a.h": "wrong"}
    (write_tree(tmp_path / "src", files) / "link").symlink_to("impl/inner")
    return tmp_path


def test_the_scanner_reads_the_header_that_the_compiler_reads(root):
    assert list(include_scanner(root, [])("src/link/a.cpp").own) == [
        "src/link/a.cpp",
        "src/impl/a.h",
    ]


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("src/link/../a.h", "src/link/../a.h"),
        ("src/link/..", "src/link/.."),
        ("src/link/./a.cpp", "src/link/a.cpp"),
        ("src/impl/inner/../a.h", "src/impl/a.h"),
    ],
)
def test_a_stored_path_still_names_the_file_that_was_read(root, name, spelled):
    workspace = object.__new__(Workspace)
    vars(workspace).update(root=root)
    assert workspace.portable(name) == spelled
