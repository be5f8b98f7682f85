"""Logins in URLs, with real git and a server that asks for one."""

import base64
import os
import shutil
import subprocess
import zipfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import pytest

from apex_build.core.errors import InputError
from apex_build.source.git import Mirror
from apex_build.source.git_login import without_login
from support.builds import commit, files_in, git
from support.toolchains import write
from support.web import running


def git_server(root, login):
    class Backend(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (
                self.headers["Authorization"]
                != f"Basic {base64.b64encode(login.encode()).decode()}"
            ):
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            env = {
                "GIT_PROJECT_ROOT": root,
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            answer = subprocess.check_output([GIT, "http-backend"], input=body, env=env)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

    return running(Backend)


GIT = shutil.which("git")


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Call it with a login, for the host of a server that has the repositories in tmp_path."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    with ExitStack() as servers:
        yield lambda login: servers.enter_context(git_server(tmp_path, login)).split("//")[1]


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """The file with the arguments of git and, from its trace, those of its children."""
    file = tmp_path / "arguments"
    wrapper = write(tmp_path / "bin/git", f'#!/bin/sh\necho "$@" >> {file}\nexec {GIT} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_TRACE", str(file))
    return file


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The file of the user's own credential helper."""
    settings = f"[credential]\nhelper = store --file {tmp_path / 'stored'}\n"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path / "gitconfig", settings)))
    return tmp_path / "stored"


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("me:s3cret", "me:s3cret"),
        ("s3cret", "s3cret:"),
        ("a%40b:s3cret%2F'$x%20:", "a@b:s3cret/'$x :"),
    ],
)
def test_a_login_is_sent_and_is_in_no_argument(serve, arguments, stored, tree, written, sent):
    head, host = commit(tree), serve(sent)
    others = write(stored, f"http://other:account@{host}\n").read_text()
    mirror = Mirror(f"http://{written}@{host}/apex")
    mirror.update("main")
    assert mirror.commit_of("main") == head
    assert "git-remote-http" in arguments.read_text() and "s3cret" not in arguments.read_text()
    assert stored.read_text() == others


def test_a_name_alone_gets_its_password_from_the_users_helper(serve, stored, tree):
    head, host = commit(tree), serve("me:s3cret")
    write(stored, f"http://other:account@{host}\nhttp://me:s3cret@{host}\n")
    mirror = Mirror(f"http://me@{host}/apex")
    mirror.update("main")
    assert mirror.commit_of("main") == head


def test_a_wrong_password_is_refused_and_not_shown(serve):
    with pytest.raises(InputError, match="git cannot read") as raised:
        Mirror(f"http://me:s3cret@{serve('me:other')}/apex").update("main")
    assert "s3cret" not in repr(raised.value)


def test_the_login_does_not_follow_a_redirect_to_another_server(serve, tree):
    commit(tree)
    other = serve("me:s3cret")

    class Moved(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(
                f"HTTP/1.0 302 x\r\nLocation: http://{other}{self.path}\r\n\r\n".encode()
            )

    with running(Moved) as address, pytest.raises(InputError, match="git cannot read"):
        Mirror(f"{address.replace('//', '//me:s3cret@')}/apex").update("main")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ssh://git:s3cret@host:22/a.git", "ssh://git@host:22/a.git"),
        ("https://me:a@b@host/job@2", "https://host/job@2"),
        *((url, url) for url in ("git@host:a.git", "https://host:8443/a@b", "file:///a:b@c")),
    ],
)
def test_the_url_that_git_is_given(url, expected):
    assert without_login(url) == expected


@pytest.mark.parametrize("submodule", ["../inner", "http://me:s3cret@{host}/inner"])
@pytest.mark.exhaustive
def test_a_build_keeps_the_login_nowhere(user, serve, tree, tmp_path, request, submodule):
    host = serve("me:s3cret")
    pin = commit(write(tmp_path / "inner/data.txt", "1").parent)
    commit(tree)
    git(tree, "clone", "-q", tmp_path / "inner")
    write(
        tree / ".gitmodules",
        f'[submodule "inner"]\npath = inner\nurl = {submodule.format(host=host)}\n',
    )
    setup = tree / "setup.py"
    setup.write_text(f"open('inner/data.txt').close()\n{setup.read_text()}")
    head, arguments = commit(tree), request.getfixturevalue("arguments")
    source = {"APEX_BUILD_SOURCE": f"http://me:s3cret@{host}/apex"}
    run = user.run("--ref", "main", "--ext", "none", "--json", "-v", env=source).succeeded()
    assert run.json["commit"] == head and f"+{pin}:" in arguments.read_text()
    with zipfile.ZipFile(run.wheel) as wheel:
        packed = b"".join(map(wheel.read, wheel.namelist()))
    assert f"http://{host}/apex".encode() in packed
    files = [data for path, data in files_in(user.folder).items() if path.name != ".gitmodules"]
    kept = [packed, (run.stdout + run.stderr).encode(), arguments.read_bytes(), *files]
    assert not any(b"s3cret" in data for data in kept)
