import platform

import pytest

from apex_build.toolchain.python import base_python

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's x86_64 builds")


def test_a_python_that_is_not_here_comes_from_conda_forge(tmp_path, monkeypatch, log):
    monkeypatch.setattr(base_python, "_candidates", lambda version: [])
    python = base_python.obtain("3.12", tmp_path / "python", log)
    assert base_python.named(str(python)) == base_python.Python(python, "3.12", has_headers=True)
