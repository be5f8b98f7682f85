"""Which release of a named package is built, from an index that the test writes."""

import os
import tarfile

import pytest

from apex_build.core.errors import UnsupportedError
from apex_build.core.events import Caution
from apex_build.source.locate import Locator
from apex_build.source.sdist import locate_sdist
from support.events import listen
from support.records import open_caches
from support.toolchains import write

ELSEWHERE = "-cp27-cp27m-win32.whl"


@pytest.fixture(autouse=True)
def only_this_index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "index").as_uri())
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))


@pytest.fixture
def publish(tmp_path):
    """Takes files as `1.0` for an sdist, `1.0.whl` for a wheel, and `!1.0` for a yanked one."""

    def publish(files):
        page, links = write(tmp_path / "index/fine-widget/index.html"), []
        for file in files.split():
            stem = f"fine_widget-{file.lstrip('!').removesuffix('.whl')}"
            name = stem + (ELSEWHERE if file.endswith(".whl") else ".tar.gz")
            with tarfile.open(page.with_name(name), "w:gz") as tar:
                tar.add(write(tmp_path / "setup.py", f"# {stem}\n"), f"{stem}/setup.py")
            yanked = " data-yanked=''" if file.startswith("!") else ""
            links.append(f"<a href='{name}' data-requires-python='&lt;3'{yanked}>{name}</a>")
        page.write_text(f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>")

    return publish


@pytest.fixture
def locate(tmp_path):
    """Returns the version that --package fine-widget with this specifier builds."""

    def locate(specifier="", offline=False, cache_only=False):
        caches = open_caches(tmp_path / "cache")
        locator = Locator("fine-widget", "", (), lambda *_: None, caches, offline, cache_only)
        return locate_sdist("fine-widget", specifier, locator).revision.ref

    return locate


def refusal(locate, specifier=""):
    with pytest.raises(UnsupportedError) as caught:
        locate(specifier)
    assert caught.value.finding.id == "no-sdist"
    assert "--source" in caught.value.finding.fix
    return caught.value.finding


@pytest.mark.parametrize(
    ("files", "specifier", "version"),
    [
        ("1.0 2.0 2.0.whl 2.0+cu121.whl", "", "2.0"),
        ("2.0 2.0.0.whl", "", "2.0"),
        ("1.0 2.0.whl", "<2", "1.0"),
        ("1.0 2.0.whl", "==1.0", "1.0"),
        ("1.0 2.0rc1.whl !3.0.whl !4.0", "", "1.0"),
        ("1.0rc1 1.0rc1.whl", "", "1.0rc1"),
        ("1.0 !2.0", "==2.0", "2.0"),
    ],
)
def test_the_newest_release_that_fits_is_taken(publish, locate, files, specifier, version):
    publish(files)
    assert locate(specifier) == version


@pytest.mark.parametrize(
    ("files", "specifier", "newest", "offered"),
    [
        ("0.0.3 0.0.4 0.3.2.whl 0.10+cu121.whl", "", "0.10", "0.0.4"),
        ("1.0 1.5.whl 2.0", "<2", "1.5", "1.0"),
        ("1.0 2.0.whl", "==2.0", "2.0", "1.0"),
        ("1.0 !2.0 2.0.whl", "", "2.0", "1.0"),
        ("1.0 2.0rc1.whl", ">=1.0a1", "2.0rc1", "1.0"),
        ("1.0.whl 2.0rc1", "", "1.0", "2.0rc1"),
        ("!1.0 2.0.whl", "", "2.0", None),
    ],
)
def test_a_newest_release_without_an_sdist_is_refused(
    publish, locate, files, specifier, newest, offered
):
    publish(files)
    found = refusal(locate, specifier)
    assert f"only wheels of fine-widget {newest}," in found.cause
    assert found.fix.partition("--package ")[2] == (f"fine-widget=={offered}." if offered else "")


@pytest.mark.parametrize(("files", "specifier"), [("1.0", "==3"), ("!1.0", ""), ("!1.0", "==1.*")])
def test_a_release_that_is_absent_or_yanked_is_refused(publish, locate, files, specifier):
    publish(files)
    assert f"no source distribution of fine-widget{specifier}." in refusal(locate, specifier).cause


def test_wheels_in_find_links_count_unless_they_are_another_packages(
    publish, locate, tmp_path, monkeypatch
):
    publish("1.0")
    write(tmp_path / f"links/other-9.0{ELSEWHERE}")
    write(tmp_path / f"links/Fine.Widget-2.0{ELSEWHERE}")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links"))
    assert "fine-widget 2.0," in refusal(locate).cause


@pytest.mark.parametrize("switch", ["offline", "cache_only"])
def test_a_remembered_newest_version_is_named_in_a_warning(publish, locate, switch):
    publish("1.0")
    locate()
    publish("1.0 2.0.whl")
    events = []
    listen(events.append)
    assert locate("==1.0", **{switch: True}) == "1.0" and events == []
    assert locate(**{switch: True}) == "1.0"
    (warning,) = events
    assert isinstance(warning, Caution) and "Using fine-widget==1.0," in warning.text
    refusal(locate)
