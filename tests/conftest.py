import signal

import pytest

from support import builds
from support.runs import User
from support.trees import light_tree


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_reaches_children():
    """A shell starts background jobs with SIGINT ignored, and children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path / "user")


@pytest.fixture
def compiled(tmp_path_factory):
    return builds.compiled(tmp_path_factory.getbasetemp())


@pytest.fixture
def python_only(tmp_path_factory):
    return builds.python_only(tmp_path_factory.getbasetemp())


@pytest.fixture
def fast(tmp_path_factory):
    return builds.sample(tmp_path_factory.getbasetemp(), "fast")


@pytest.fixture
def reference(tmp_path_factory):
    return builds.sample(tmp_path_factory.getbasetemp(), "reference")


@pytest.fixture
def tree(tmp_path):
    """Equal to the tree of the shared builds."""
    return light_tree(tmp_path / "apex")
