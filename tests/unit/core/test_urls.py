"""Logins stay out of messages however a URL is mistyped, and other text stays as it is."""

import json
import random

import pytest

from apex_build import cli
from apex_build.cache.storages.locations import open_storages
from apex_build.core.errors import ApexBuildError
from apex_build.core.urls import hide_login, is_mistyped, redact
from apex_build.pipeline.matrix import schema
from apex_build.source.git import Mirror
from apex_build.toolchain.python.torch_release import parse_torch_index

STARTS = [
    "http://",
    "https://",
    "https:/",
    "http:",
    "https//",
    "htps://",
    "://",
    "//",
    "",
    " http://",
]
PLACES = ["127.0.0.1:9/a.git", "localhost/a", "localhost:a.git", "git.example.invalid/a/b"]
SECRETS = ("Qz7", "Xk9", "4711")


def mistyped_urls(count):
    """None is ever opened. Every part of a password is one of SECRETS."""
    choose = random.Random(11).choice
    for _ in range(count):
        marks = [choose([*"/@#?, :'\"\\[%!", "//", ""]) for _ in range(2)]
        password = choose(SECRETS) + marks[0] + choose(SECRETS) + marks[1] + "Xk9"
        login = choose([f"localhost:{password}", f"me:{password}", "Qz7Xk9"])
        yield f"{choose(STARTS)}{login}@{choose(PLACES)}"


def shown_by(function, *arguments):
    try:
        return str(function(*arguments))
    except ApexBuildError as error:
        return str(error.finding)


def assert_private(text, url):
    assert not any(secret in text for secret in SECRETS), url


def test_no_option_shows_a_password_or_makes_it_a_folder(tmp_path, monkeypatch):
    def caches(*names):
        return [storage.location for storage in open_storages(names)]

    def matrix(line):
        (tmp_path / "m.toml").write_text(f"[defaults]\n{line}\n")
        return Mirror(schema.read(tmp_path / "m.toml").defaults["source"]).label

    monkeypatch.chdir(tmp_path)
    for number, url in enumerate(mistyped_urls(1000)):
        monkeypatch.setenv("APEX_BUILD_CACHE", f"first,{url}")
        shown = [shown_by(caches, url), shown_by(caches), redact(shown_by(parse_torch_index, url))]
        shown += [] if is_mistyped(url) else [Mirror(url).label]
        if number < 100:
            shown += [shown_by(matrix, f"source = {v}") for v in (json.dumps(url), f"{url}\n")]
        assert_private(str(shown), url)


def test_no_usage_error_shows_a_password():
    for url in mistyped_urls(40):
        for words in ([url], [f"--sorce={url}"], ["--jobs", url], ["--source", *url.split(), "-x"]):
            assert_private(shown_by(cli._parse_privately, words), url)


def test_the_rest_of_a_password_is_not_taken_for_packages():
    words = ["install", "--cache", "https://me:4711", "Qz7", "Xk9@localhost/a"]
    shown = shown_by(cli._parse_privately, words)
    assert "unrecognized" in shown
    assert_private(shown, words)
    assert cli._parse([*words[:3], "git+https://localhost/a@v1"]).what


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("at 'http://me:ab/cd@host/a.git': no", "at 'http://host/a.git': no"),
        ("/w/http me http:/me:pw@host?key=1", "/w/http me http:/host"),
        ("https:me:a#b@host ssh://me:a@b/c@host.org/a", "https:host ssh://host.org/a"),
        ("https://a.org/x,https://me:pw@b.org/y", "https://a.org/x,https://b.org/y"),
        (json.dumps('"https://a.org/?key=1"'), json.dumps('"https://a.org/"')),
    ],
)
def test_logins_are_dropped_from_text(text, clean):
    assert redact(text) == clean


@pytest.mark.parametrize(
    "text",
    [
        "Write to ada@example.org: or see https://example.org/ and mailto:ada@example.org",
        "apex @ git+https://github.com/NVIDIA/apex.git@25.04#egg=apex",
        "a.cpp:12:3: undefined reference to `std::cout@@GLIBCXX_3.4' x = a ? b : c",
        "nvcr.io/nvidia/pytorch:25.04@sha256:0123 /srv/git:old/job@2 C:\\Users\\ada@corp",
        json.dumps({"url": "http://host:80/a", "by": "ada@example.org"}, separators=(",", ":")),
    ],
)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("location", "origin"),
    [
        ("https://me:p@ss,w%2F@example.org:8443/a.git?x=1", "https://example.org:8443/a.git"),
        ("https://token@example.org/a@v1/b.git", "https://example.org/a@v1/b.git"),
        ("ssh://git@[::1]:22/a", "ssh://[::1]:22/a"),
        *[
            (same, same)
            for same in [
                "https://example.org/ada@corp.com/apex.git",
                "http://nexus:8081/job@2/c",
                "http://git/a@b/c",
                "git@github.com:NVIDIA/apex.git",
                "ada@host:apex",
                "file:///home/ada@corp.com/apex",
                "/home/ada@corp.com/apex",
                "./me:x@host/a",
                "job@2/cache",
                "fix@v2.diff",
                "gcc@12.3.0/bin/g++",
                "ada@example.org",
                "http-cache",
            ]
        ],
    ],
)
def test_sound_locations_are_taken_and_keep_their_origin(location, origin):
    assert not is_mistyped(location) and redact(location) == origin


def test_folders_may_follow_a_url_in_the_variable(tmp_path, monkeypatch):
    names = ["http://localhost:9", str(tmp_path / "ada@corp.com/c"), "/absent/job@2"]
    monkeypatch.setenv("APEX_BUILD_CACHE", ",".join(names))
    assert [storage.location for storage in open_storages([])] == names


def test_any_part_of_a_login_is_hidden_in_what_git_says():
    said = "fatal: unable to look up me:p@ss w (port 9); ss%20w@host: denied"
    hidden = "fatal: unable to look up ***:***@*** *** (port 9); ***%***@host: denied"
    assert hide_login(said, "git://me:p@ss%20w@host/a") == hidden


@pytest.mark.parametrize("unit", ["http://", "http:a", "a.", "@a.", "://", "/@a-"])
def test_long_lines_are_no_burden(unit):
    """In quadratic time, each of these would take minutes."""
    assert redact(f"http://host/{unit * 30_000} @ ?").endswith(" @ ?")
