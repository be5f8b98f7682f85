"""The docs agree with the code, and with each other."""

import re
from dataclasses import fields
from itertools import chain

import pytest

import apex_build
from apex_build import cli
from apex_build.core.record import Record
from support import manual
from support.project import ROOT

REFERENCE = ROOT / "docs/reference"
each_page = pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)


def local_links(page):
    for link in manual.links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_its_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in local_links(page):
        assert target.exists()
        assert not anchor or anchor in manual.anchors(target), f"{target}#{anchor}"


def test_the_home_page_links_to_every_other():
    home = ROOT / "docs/index.md"
    assert {home, *(target for target, _ in local_links(home))} >= {*ROOT.glob("docs/**/*.md")}


def test_the_pages_that_the_code_names_exist():
    folders = ("build_scripts", "patcher", "patches", "benchmarks")
    code = "".join(path.read_text("utf-8") for f in folders for path in ROOT.glob(f"{f}/**/*.py"))
    assert set(re.findall(r"(?<!/)docs/[\w/-]+\.md", code)) <= {*map(manual.name_of, manual.PAGES)}


@each_page
def test_its_generated_tables_are_current(page):
    assert page.read_text("utf-8") == manual.regenerated(page), "run tests/support/manual.py"


@each_page
def test_its_commands_parse(page, capsys):
    quoted = (text for text in manual.quoted_commands(page) if not re.search(r"\[|COMMAND", text))
    for words in filter(None, map(manual.arguments, chain(manual.commands(page), quoted))):
        try:
            assert cli._parse([*words]).run
        except SystemExit as exit:  # --help and --version
            assert not exit.code
        except apex_build.InputError as error:  # running text may name a command alone
            assert len(words) == 1 and "required" in error.finding.cause, words


@pytest.mark.parametrize("command", sorted(set(cli.COMMANDS) - {"help", "backend"}))
def test_the_reference_has_every_option(command, capsys):
    with pytest.raises(SystemExit):
        cli._parse([command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    text = "".join(page.read_text("utf-8") for page in REFERENCE.iterdir())
    assert "--json" in flags
    assert flags <= set(re.findall(r"--[a-z-]+", text))


@pytest.mark.parametrize("name", apex_build.__all__)
def test_every_public_name_loads_and_is_in_the_reference(name):
    assert getattr(getattr(apex_build, name), "__name__", "Event") == name
    assert re.search(rf"`{name}[`(]", (REFERENCE / "cli.md").read_text("utf-8"))


def test_every_event_type_is_public():
    assert {kind.__name__ for kind in apex_build.Event.__args__} <= set(apex_build.__all__)


def test_the_reference_has_every_key_of_a_record():
    text = (REFERENCE / "wheel.md").read_text("utf-8")
    assert [each.name for each in fields(Record) if f"`{each.name}`" not in text] == []


def test_the_readmes_timings_are_the_measured_ones():
    headline = re.findall(
        r"(\d[\d,.]*)(?: to(?= \d+ s )| s \|)", (ROOT / "README.md").read_text("utf-8")
    )
    measured = re.findall(
        r"(?:\||and) ([\d,.]+)(?= )", (REFERENCE / "performance.md").read_text("utf-8")
    )
    assert headline and set(headline) <= set(measured)


def test_the_changelog_has_this_version():
    assert f"\n## {apex_build.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
