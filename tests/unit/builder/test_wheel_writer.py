"""What the packer adds to a package's own wheel."""

import ast
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest
from packaging.metadata import Metadata
from packaging.version import Version

from apex_build.builder.wheel_writer import Contents, pack
from apex_build.core.record import BuiltModule
from support.records import REVISION, make_record
from support.toolchains import write

METADATA = b"Metadata-Version: 2.1\nName: odd\nVersion: 1.0\nRequires-Dist: torch\n\nText"


def packed(folder, files, module="odd/_C.so", version="1.0", **record):
    own = Contents(
        "odd", Version(version), "cp311-cp311-any", {".dist-info/METADATA": METADATA}, {}
    )
    modules = (BuiltModule(module.split(".")[0].replace("/", "."), "cuda_ext", (), (), module),)
    record = make_record(modules=modules, package="odd", **record)
    return pack(replace(own, files=own.files | files), record, ["numpy"], folder)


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
def test_the_torch_check_is_the_first_thing_that_a_package_runs(tmp_path, init, position):
    code = zipfile.ZipFile(packed(tmp_path, {"odd/__init__.py": init})).read("odd/__init__.py")
    compile(code, "__init__.py", "exec")
    assert ast.unparse(ast.parse(code).body[position]) == "from . import _built_for"


def test_the_metadata_is_valid_and_pins_torch(tmp_path):
    (info,) = (p for p in zipfile.Path(packed(tmp_path, {})).iterdir() if p.suffix == ".dist-info")
    metadata = Metadata.from_email((info / "METADATA").read_bytes(), validate=True)
    assert (metadata.version.public, metadata.description) == ("1.0", "Text")
    assert list(map(str, metadata.requires_dist)) == ["numpy", "torch==2.14.*", "torch"]


def test_the_version_keeps_its_own_local_part_and_tells_of_edits(tmp_path):
    assert "-1.0+acme.3." in packed(tmp_path, {}, version="1.0+acme.3").name
    assert ".dirty." not in packed(tmp_path, {}).name
    assert ".dirty." in packed(tmp_path, {}, revision=replace(REVISION, edited=True)).name
    assert ".dirty." in packed(tmp_path, {}, user_patches=("a" * 64,)).name


@pytest.mark.parametrize(
    ("files", "module", "imported"),
    [
        (["other/__init__.py"], "other/deep/_C.so", "other"),
        (["company/odd/__init__.py"], "company/odd/_C.so", "company.odd"),
        (["odd/__init__.py"], "odd_cuda.so", "odd"),
        (["bare.py"], "bare.so", "bare"),
    ],
)
@pytest.mark.parametrize("torch", ["2.14.1+cu130", "2.6.0"])
def test_any_layout_warns_under_another_torch(tmp_path, files, module, imported, torch):
    site = tmp_path / "site"
    zipfile.ZipFile(packed(tmp_path, dict.fromkeys(files, b""), module)).extractall(site)
    write(site / "torch/__init__.py", "raise SystemExit('torch was imported')")
    write(site / "torch/version.py", f"__version__ = {torch!r}")
    code = f"import site; site.addsitedir({str(site)!r}); import {imported}"
    done = subprocess.run([sys.executable, "-S", "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("odd was built for torch 2.14.1+cu130") == (torch == "2.6.0")
    assert ("--package odd" in done.stderr) == (torch == "2.6.0")
