"""The sample tree is compiled once by each engine, and the tests share those builds."""

import pytest

from support.runs import User, sample_copy

OPTIONS = ("--arch", "9.0")


def build_sample(folder, *options):
    user, tree = User(folder / "user"), sample_copy(folder / "tree")
    return user, tree, user.build(tree, *OPTIONS, *options).succeeded()


@pytest.fixture(scope="session")
def fast(tmp_path_factory):
    return build_sample(tmp_path_factory.mktemp("fast"))


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    return build_sample(tmp_path_factory.mktemp("reference"), "--engine", "reference")
