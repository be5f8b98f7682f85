import pytest

from apex_build.toolchain.compilers import toolkits
from support.toolchain_fixtures import (  # noqa: F401
    interpreter,
    kept_home,
    log,
    machine,
    own_home,
    registry,
)


@pytest.fixture
def real_toolkit():
    found = [each for each in toolkits.find_toolkits() if isinstance(each, toolkits.Toolkit)]
    return found[0] if found else pytest.skip("this machine has no nvcc")
