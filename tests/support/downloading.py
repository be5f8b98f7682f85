"""A user who fetches real compilers, and builds the sample tree with them."""

import sys

import pytest

from apex_build.builder.verification.unpacked import unpack
from support.runs import User, sample_copy
from support.toolchains import downloads_home

OPTIONS = ("--arch", "8.0", "--ext", "cuda_ext")


PYTHON = ("--python", "3.11" if sys.version_info >= (3, 13) else "{}.{}".format(*sys.version_info))


@pytest.fixture
def user(tmp_path, pytestconfig):
    """One who keeps downloads from run to run, and nothing that was compiled."""
    user = User(tmp_path / "user")
    user.home.mkdir(parents=True)
    for area in ("toolchains", "environments"):
        (downloads_home(pytestconfig) / area).mkdir(parents=True, exist_ok=True)
        (user.home / area).symlink_to(downloads_home(pytestconfig) / area)
    return user


@pytest.fixture
def tree(tmp_path):
    return sample_copy(tmp_path / "tree")


def record_of(run, folder):
    assert run.succeeded().checks["imports"] == run.checks["device code"] == "passed"
    return unpack(run.wheel, folder / "unpacked").record
