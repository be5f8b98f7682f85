"""The wheel's metadata, and the torch check that it gets."""

import ast
import zipfile

import pytest
from packaging.metadata import Metadata

from apex_build.builder.wheel_writer import pack
from apex_build.packages.apex.profile import APEX
from support.records import make_record
from support.toolchains import write


@pytest.mark.parametrize(
    ("init", "position"),
    [
        (b"", 0),
        (b"\xef\xbb\xbfimport amp_C\r\n", 0),
        (b'"""Text."""\nfrom __future__ import annotations\nimport amp_C', 2),
        (b"# coding: latin-1\n'\xe9'", 1),
        (b"@staticmethod\ndef first(): pass\n", 0),
    ],
)
def test_the_torch_check_is_the_first_thing_that_apex_runs(tmp_path, init, position):
    write(tmp_path / "built/apex/__init__.py").write_bytes(init)
    wheel = pack(APEX, tmp_path / "built", tmp_path, make_record(), version="0.1", requires=[])
    code = zipfile.ZipFile(wheel).read("apex/__init__.py")
    compile(code, "__init__.py", "exec")
    assert ast.unparse(ast.parse(code).body[position]) == "from . import _built_for"


def test_the_metadata_is_valid_and_names_the_licence_where_it_lies(tmp_path):
    write(tmp_path / "built/apex/__init__.py")
    write(tmp_path / "LICENSE", "BSD")
    requires = ["numpy", "torch==2.14.*"]
    wheel = pack(
        APEX, tmp_path / "built", tmp_path, make_record(), version="0.1", requires=requires
    )
    (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    metadata = Metadata.from_email((info / "METADATA").read_bytes(), validate=True)
    assert (metadata.name, metadata.version.public) == ("apex", "0.1")
    assert list(map(str, metadata.requires_dist)) == requires
    assert [(info / "licenses" / name).read_text() for name in metadata.license_files] == ["BSD"]
