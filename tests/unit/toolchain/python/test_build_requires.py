import pytest

from apex_build.core.errors import UnsupportedError
from apex_build.core.events import ignore
from apex_build.toolchain.python import build_requires


def test_offline_a_lacking_package_is_named(machine, log):
    target = machine.torch("2.6.0", "12.4")
    with pytest.raises(UnsupportedError, match=r"needs numpy for Python [\d.]+, which has not"):
        build_requires.provide(target, ["numpy<1"], offline=True, notify=ignore, log=log)
