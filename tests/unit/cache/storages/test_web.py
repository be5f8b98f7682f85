"""Web caches, against real servers on loopback."""

import base64
import shutil
import ssl
import subprocess
from dataclasses import replace

import pytest

from apex_build.cache.storages.web import Web
from apex_build.core import stalls
from support.events import listen
from support.records import (
    CHECKS,
    REVISION,
    make_record,
    make_spec,
    open_caches,
    stock,
)
from support.web import Files, dripping, serving

URL = "https://example.org/apex"


@pytest.fixture
def certificate(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("making a certificate needs openssl")
    path = tmp_path / "loopback.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    names = "-subj /CN=loopback -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, path.with_suffix(".key"))
    return path, context


def test_any_cache_folder_can_be_served_over_https(
    cache, out, tmp_path, certificate, monkeypatch, events
):
    stored = stock(cache, tmp_path, make_record("8.0 9.0"))
    open_caches(cache).save_ref(URL, "master", REVISION)
    with serving(tmp_path, tls=certificate[1]) as server:
        location = f"{server}/shared%20$cache%20é"
        listen(events)
        assert open_caches(location).find(make_spec()) is None
        assert "CERTIFICATE_VERIFY_FAILED" in events.pop().text

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        listen(events)
        caches = open_caches(location)
        assert caches.fetch(make_spec("8.6"), out)[0] == replace(stored, location=location)
        assert "rules" in caches.explain_miss(make_spec(rules="other"))[1]
        assert caches.load_ref(URL, "master") == REVISION
        assert caches.load_ref(URL, "6424da3b").digest == REVISION.digest
        assert caches.find(make_spec(rules="other")) is None and events == []
        with caches.lease(make_spec()):
            assert open_caches(location, offline=True).find(make_spec()) is None
            own = caches.store(tmp_path / stored.filename, stored.record, CHECKS)
        assert (own.location, events.cautions) == (str(tmp_path / "home/wheels"), [])


class Members(Files):
    def do_GET(self):
        login = "Basic " + base64.b64encode(b"me:secret/").decode()
        if self.headers["Authorization"] == login and self.path.endswith("?token=secret"):
            super().do_GET()
        else:
            self.send_error(401)


def test_credentials_reach_the_server_and_nothing_else(cache, out, tmp_path, events):
    stock(cache, tmp_path, make_record())
    with serving(cache, Members) as server:
        location = server.replace("://", "://me:secret%2F@") + "/?token=secret"
        listen(events)
        entry, _ = open_caches(location).fetch(make_spec(), out)
        assert entry.location == server
        listen(events)
        assert open_caches(location + "s").find(make_spec()) is None
    assert events.cautions == [f"Cannot read the cache {server}: HTTP 401 Unauthorized."]


def test_a_login_follows_a_redirect_only_within_its_server(tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    seen = []

    class Moving(Files):
        def do_GET(self):
            if self.path == "/file":
                seen.append(self.headers["Authorization"])
                return super().do_GET()
            self.send_response(302)
            self.send_header("Location", "/file" if self.path == "/near" else f"{other}/file")
            return self.end_headers()

    with serving(tmp_path, Moving) as server, serving(tmp_path, Moving) as other:
        cache = Web(server.replace("://", "://me:secret@"))
        assert [cache.read("near"), cache.read("far")] == [b"content"] * 2
    assert seen == ["Basic " + base64.b64encode(b"me:secret").decode(), None]


def test_an_address_that_is_no_cache_is_a_warning(tmp_path, events):
    with serving(tmp_path) as server:
        listen(events)
        assert open_caches(f"{server}/typo").find(make_spec()) is None
    assert "it is empty or no cache" in events.cautions[0]


class Interrupted(Files):
    def copyfile(self, source, output):
        output.write(source.read(1000 if self.path.endswith(".whl") else -1))


def test_a_download_that_breaks_off_is_a_miss(cache, out, tmp_path, events):
    stock(cache, tmp_path, make_record())
    with serving(cache, Interrupted) as server:
        listen(events)
        assert open_caches(server).fetch(make_spec(), out) is None
    assert list(out.iterdir()) == [] and "broke off" in events.cautions[0]


def test_plain_http_is_exposed_unless_it_stays_on_this_machine():
    assert "https://" in Web("http://example.org/cache").tampering_risk("v1")
    assert Web("https://example.org/cache").tampering_risk("v1") is None
    assert Web("http://localhost:8000").tampering_risk("v1") is None


class Secretive(Files):
    def do_GET(self):
        if ".sm80." in self.path:
            self.send_error(403)
        else:
            super().do_GET()


def test_one_unreadable_entry_does_not_hide_its_neighbours(cache, out, tmp_path, events):
    stock(cache, tmp_path, make_record("8.0"))
    stock(cache, tmp_path, make_record("9.0"))
    with serving(cache, Secretive) as server:
        listen(events)
        assert open_caches(server).fetch(make_spec("9.0"), out)
    assert "HTTP 403" in events.cautions[0]


@pytest.mark.parametrize(("marker", "part"), [("/", "headers"), ("/", "body"), (".whl", "body")])
def test_a_stalled_server_gets_a_notice_and_then_a_timeout(
    cache, out, tmp_path, events, monkeypatch, marker, part
):
    for archs in ("9.0", "8.0 9.0"):
        stock(cache, tmp_path, make_record(archs))
    monkeypatch.setattr(stalls, "NOTICE_SECONDS", 0.05)
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.5)
    with serving(cache, dripping(marker, part, 1)) as server:
        listen(events)
        entry, _ = open_caches(server, cache).fetch(make_spec("9.0"), out)
    notice, warning = events
    assert "Still waiting" in notice.text and "timed out" in warning.text
    assert entry.location == str(cache)


def test_a_slow_download_outlasts_the_timeout(tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(content := bytes(40 * stalls.LEAST_BYTES))
    monkeypatch.setattr(stalls, "NOTICE_SECONDS", 0.05)
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.5)
    slow = []
    with serving(tmp_path, dripping("/", "body", stalls.LEAST_BYTES)) as server:
        assert Web(server, slow.append).read("file") == content
    assert slow == [server]


@pytest.mark.parametrize(
    "target", ["http://[::1/", "http://127.0.0.1:secret/", "http://[secret]/", "http://.localhost/"]
)
def test_a_malformed_redirect_is_a_warning(tmp_path, events, monkeypatch, target):
    class Redirecting(Files):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", target)
            self.end_headers()

    monkeypatch.setenv("no_proxy", "*")
    with serving(tmp_path, Redirecting) as server:
        listen(events)
        assert open_caches(server).find(make_spec()) is None
    cause = "a redirect from it, or its address, is malformed"
    assert events.cautions == [f"Cannot read the cache {server}: {cause}."]
