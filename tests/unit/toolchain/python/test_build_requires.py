import pytest

from apex_build.core.errors import UnsupportedError
from apex_build.core.events import ignore
from apex_build.toolchain.python import build_requires
from support.builds import real_target


def test_offline_a_lacking_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path))
    with pytest.raises(UnsupportedError, match=r"needs numpy for Python [\d.]+, which has not"):
        build_requires.provide(
            real_target(), ["numpy<1"], offline=True, notify=ignore, log=tmp_path / "l"
        )
