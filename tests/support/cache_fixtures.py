"""Fixtures for the cache tests of every tier."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import uuid

import pytest

from apex_build.cli import main
from support import s3
from support.records import Events, make_record, make_wheel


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
    """Return a function that starts rank.py. Processes left after the test are killed."""

    def start(cache, *options):
        rank = subprocess.Popen(
            [sys.executable, "-m", "support.rank", cache, tmp_path, *options],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        request.addfinalizer(lambda: (rank.kill(), rank.communicate()))
        return rank

    return start


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        assert main(["cache", *map(str, words)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else printed.out + printed.err

    return run


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def index(cache, site, capsys):
    def run(*words, status=0):
        assert main(["index", str(site), "--cache", str(cache), "--json", *words]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="module")
def right_hash(tmp_path_factory):
    wheel = make_wheel(tmp_path_factory.mktemp("right"), make_record(), 3 << 20)
    return hashlib.sha256(wheel.read_bytes()).hexdigest()
