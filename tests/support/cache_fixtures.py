import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from support import s3
from support.records import Events


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("APEX_BUILD_CACHE", raising=False)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "shared $cache é"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dist"


@pytest.fixture
def events():
    return Events()


@pytest.fixture(scope="session")
def s3_endpoint(request, tmp_path_factory):
    try:
        weed = s3.find_weed(request.config.cache.mkdir("downloads"))
    except s3.UnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    with s3.seaweedfs(weed, tmp_path_factory.mktemp("seaweedfs")) as endpoint:
        yield endpoint


@pytest.fixture
def s3_cache(s3_endpoint, monkeypatch):
    """The location of an empty cache on S3."""
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in s3.client_environment(s3_endpoint).items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3.BUCKET}/team/{uuid.uuid4().hex}"


@pytest.fixture(params=["cache", "s3_cache"])
def any_cache(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def dead_address():
    """A port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def start_rank(tmp_path, request):
    """Starts rank.py, and ends whichever are left after the test."""

    def start(cache, *options):
        script = Path(__file__).with_name("rank.py")
        rank = subprocess.Popen(
            [sys.executable, script, cache, tmp_path, *options],
            env={**os.environ, "PYTHONPATH": str(script.parents[1])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        request.addfinalizer(lambda: (rank.kill(), rank.communicate()))
        return rank

    return start
