import os
import signal

import pytest

from apex_build.core import events, secrets
from apex_build.toolchain.download.redistributables import MIRROR
from support import builds
from support.runs import User
from support.trees import light_tree

# Before any fixture runs: no test may read the real user's or site's settings.
os.environ["APEX_BUILD_NO_CONFIG"] = "1"


def pytest_itemcollected(item):
    if item.path.is_relative_to(item.config.rootpath / "tests/exhaustive"):
        item.add_marker("exhaustive")


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_reaches_children():
    """A shell starts background jobs with SIGINT ignored, and children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path_factory, monkeypatch):
    """The tool looks for projects and environments in the current folder and above it."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(autouse=True)
def no_listener_outlives_its_test():
    with events.listening(events.ignore):
        yield


@pytest.fixture(autouse=True)
def no_hidden_value_outlives_its_test(monkeypatch):
    monkeypatch.setattr(secrets, "_hidden", [])


@pytest.fixture(autouse=True)
def cuda_mirror(monkeypatch):
    """No test may reach NVIDIA's host. Call this with the mirror that a test has set up."""
    monkeypatch.setenv(MIRROR, os.devnull)
    return lambda mirror: monkeypatch.setenv(MIRROR, str(mirror))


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
