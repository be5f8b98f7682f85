import base64
import os
import signal
import subprocess
import sys

import pytest

from apex_build.core import home
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Progress
from apex_build.toolchain.download import conda, install_into
from support.events import listen
from support.toolchains import with_mounts, write

FETCH = """
import sys
from pathlib import Path
from apex_build.core import home
from apex_build.toolchain.download import install_into
from apex_build.core.errors import ApexBuildError
from apex_build.toolchain.download import conda

install = {"pip": install_into, "conda": conda.create_prefix}[sys.argv[1]]
options = dict(offline=False, log=Path(sys.argv[3]), purpose="demo")
try:
    home.fill_once(Path(sys.argv[2]), lambda folder: install(folder, ["demo"], **options))
except ApexBuildError as error:
    print(error.finding.id)
"""


class Client:
    """Fetches the package `demo`, which holds share/demo, with pip or with rattler."""

    def __init__(self, name, registry, folder, log):
        self.name, self.registry, self.folder, self.log = name, registry, folder, log
        self.command = [sys.executable, "-c", FETCH, name, folder, log]

    def publish(self, content="hello"):
        if self.name == "conda":
            return self.registry.add_conda_package("demo", "1.0", content)
        return self.registry.add_wheel("demo", "1.0", {"share/demo": content})

    def fetch(self, offline=False):
        install = install_into if self.name == "pip" else conda.create_prefix
        options = {"offline": offline, "log": self.log, "purpose": "demo"}
        home.fill_once(self.folder, lambda folder: install(folder, ["demo"], **options))
        return (self.folder / "share/demo").read_text()

    def failure(self, **options):
        with pytest.raises(ApexBuildError) as caught:
            self.fetch(**options)
        assert not self.folder.exists()
        return caught.value.finding


@pytest.fixture(params=["pip", "conda"])
def client(request, registry, tmp_path, log):
    return Client(request.param, registry, tmp_path / "kept é $x" / "demo", log)


def test_fetches_with_progress_and_leaves_no_scratch_files(client):
    client.publish()
    events = []
    listen(events.append)
    assert client.fetch() == "hello"
    assert events and all(isinstance(event, Progress) for event in events)
    assert not list(client.folder.glob(".fetch*"))


def test_offline_asks_nobody(client):
    assert client.failure(offline=True).id == "offline"
    assert client.registry.requests == []


def test_a_wrong_hash_is_refused_and_the_next_run_recovers(client):
    client.registry.give_wrong_hash(package := client.publish())
    assert client.failure().id == "hash-mismatch"
    package.with_name("index.html").unlink(missing_ok=True)
    client.publish()
    assert client.fetch() == "hello"


def test_a_failed_download_is_reported_and_the_next_run_recovers(client):
    client.publish()
    client.registry.status = 404
    finding = client.failure()
    assert finding.id == "download-failed" and "404" in " ".join(finding.evidence)
    client.registry.status = None
    assert client.fetch() == "hello"


def test_an_index_that_is_down(client):
    client.registry.close()
    assert client.failure().id == "no-network"


def test_a_package_that_the_mirror_lacks(client):
    client.registry.add_conda_package("other", "1.0", "")
    assert client.failure().id == "package-missing"


def test_a_full_disk(client):
    client.publish("x" * 2**21)
    client.folder.parent.mkdir()
    small = ["-t", "tmpfs", "-o", "size=1m", "none", client.folder.parent]
    assert subprocess.check_output(with_mounts([small], client.command)) == b"disk-full\n"


def test_an_interrupted_fetch_leaves_nothing(client):
    client.publish()
    client.registry.open.clear()
    with subprocess.Popen(client.command, stderr=subprocess.DEVNULL) as child:
        assert client.registry.downloading.wait(60)
        child.send_signal(signal.SIGINT)
    assert not client.folder.exists()
    client.registry.open.set()
    assert client.fetch() == "hello"


def test_concurrent_fetches_download_once(client):
    package = client.publish()
    children = [subprocess.Popen(client.command, stdout=subprocess.PIPE) for _ in range(3)]
    assert [(child.communicate()[0], child.returncode) for child in children] == [(b"", 0)] * 3
    assert client.fetch() == "hello"
    assert sum(path.endswith(package.name) for path, _ in client.registry.requests) == 1


def test_credentials_reach_the_server_and_no_message(client, monkeypatch):
    client.publish()
    url = client.registry.url.replace("://", "://ada:s3cret@")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}/simple")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", url)
    client.registry.status = 401
    finding = client.failure()
    assert "refused access" in finding.cause
    client.registry.status = None
    assert client.fetch() == "hello"
    assert client.registry.requests[-1][1] == "Basic " + base64.b64encode(b"ada:s3cret").decode()
    assert "s3cret" not in f"{finding} {client.log.read_text()}"


def test_the_proxy_in_the_users_settings_is_used(client, tmp_path):
    url = client.registry.url
    write(tmp_path / "etc/pip/pip.conf", f"[global]\nproxy = {url}\n")
    write(tmp_path / "user/.conda/.condarc", f"proxy_servers:\n  http: {url}\n")
    client.failure()
    # Only a proxy is asked for a whole URL.
    assert client.registry.requests[0][0].startswith(url)


def test_picks_releases_for_another_python(registry, tmp_path, log):
    registry.add_wheel("pure", "1.0", {"pure.py": "old"}, metadata="Requires-Python: >=3.6.2\n")
    registry.add_wheel("pure", "2.0", {"pure.py": "new"}, metadata="Requires-Python: >=3.9\n")
    platform = f"linux_{os.uname().machine}"
    for tag in ("cp36-cp36m", "cp{0}{1}-cp{0}{1}".format(*sys.version_info)):
        registry.add_wheel("native", "1.0", {"native.py": tag}, tag=f"{tag}-{platform}")
    folder = tmp_path / "overlay"
    options = {"offline": False, "log": log, "purpose": "an overlay"}
    install_into(folder, ["pure", "native"], python="3.6", **options)
    assert [path.read_text() for path in sorted(folder.glob("*.py"))] == ["cp36-cp36m", "old"]


def test_settings_about_the_users_environments_are_ignored(registry, tmp_path, log, monkeypatch):
    pins = write(tmp_path / "pins.txt", "demo==9\n")
    write(tmp_path / "etc/pip/pip.conf", f"[install]\nuser = true\nconstraint = {pins}\n")
    monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")
    monkeypatch.setenv("PIP_PREFIX", str(tmp_path / "elsewhere"))
    client = Client("pip", registry, tmp_path / "demo", log)
    client.publish()
    assert client.fetch() == "hello"


def test_unreadable_settings_are_reported_and_not_quoted(client, tmp_path):
    write(tmp_path / "etc/pip/pip.conf", "password s3cret")
    write(tmp_path / "user/.conda/.condarc", "[s3cret")
    finding = client.failure()
    assert finding.id == "settings-invalid" and "s3cret" not in str(finding)
