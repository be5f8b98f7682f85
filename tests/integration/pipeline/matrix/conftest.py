import os

import pytest

from support.programs import UnavailableError, find_program
from support.runs import sample_copy


@pytest.fixture
def project(tmp_path):
    """The matrix file's folder, which is not the current one. It holds the sample as apex/."""
    folder = tmp_path / "it's $a project 100%"
    sample_copy(folder / "apex")
    return folder


@pytest.fixture
def write(project):
    def write(text):
        (project / "matrix.toml").write_text(text, encoding="utf-8")
        return project / "matrix.toml"

    return write


@pytest.fixture
def program(request):
    def find(name, package):
        try:
            return find_program(name, package, request.config.cache.mkdir("downloads"))
        except UnavailableError as error:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))

    return find
