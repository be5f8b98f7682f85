"""What a tree lacks of the files that its compilers need."""

from types import SimpleNamespace

import pytest

from apex_build.builder import inputs
from apex_build.core.errors import UnsupportedError
from support.rules import write_tree


def test_an_empty_submodule_of_a_submodule_is_named(tmp_path):
    write_tree(tmp_path, {"lie/.gitmodules": '[submodule "e"]\npath = eigen\n'})
    module = SimpleNamespace(
        extension="cuda_ext", include_dirs=["src/lie/eigen"], own_flags=[], sources=[]
    )
    given = SimpleNamespace(modules=[module]), SimpleNamespace(tree=tmp_path), ["lie"]
    assert "lie/eigen is empty" in inputs.fill_submodules(*given, offline=True)["cuda_ext"]
    write_tree(tmp_path, {"lie/eigen/Dense": ""})
    assert inputs.fill_submodules(*given, offline=True) == {}


def test_curand_is_fetched_only_where_its_headers_would_do(tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path))

    def fetch(header="curand_kernel.h", release="13.2", libraries=()):
        recipe = SimpleNamespace(modules=[SimpleNamespace(libraries=libraries)])
        toolchain = SimpleNamespace(cuda=release and SimpleNamespace(release=release))
        workspace = SimpleNamespace(toolchain=toolchain, log=tmp_path / "log")
        missing = {"cuda_ext": f"it needs {header}"}
        return inputs.fetch_curand(missing, recipe, workspace, offline=True)

    with pytest.raises(UnsupportedError, match="nvidia-curand"):
        fetch()
    assert fetch(header="nccl.h") is None
    assert fetch(release="12.8") is None
    assert fetch(release=None) is None
    assert fetch(libraries=["curand"]) is None
