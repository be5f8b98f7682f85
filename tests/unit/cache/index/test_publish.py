import os
import re
import shutil
from dataclasses import replace

import pytest

from apex_build.cache.entries import wheel_path
from support.cache_items import contents, plant
from support.records import CHECKS, REVISION, TARGET, make_record, make_wheel, open_caches, stock
from support.web import Page


def test_wheels_that_pip_cannot_tell_apart_never_share_an_index(index, cache, tmp_path):
    variants = [
        make_record(),
        make_record("9.0+PTX"),
        make_record("8.0 9.0"),
        make_record(revision=replace(REVISION, digest="c" * 64)),
        make_record(target=replace(TARGET, torch="2.14.0+cu130")),
        make_record(target=replace(TARGET, cuda="13.1")),
        make_record(target=replace(TARGET, torch_commit="d" * 40)),
        make_record(extensions=("cpp_ext",)),
        make_record(rules="other"),
        make_record(user_patches=("e" * 64,)),
        make_record(cuda_check_relaxed=True),
    ]
    for record in [*variants, make_record(target=replace(TARGET, python="3.12", abi="cp312"))]:
        stock(cache, tmp_path, record)
    names = [wheel["index"] for wheel in index()["wheels"]]
    assert len(set(names)) == len(variants)
    assert names[0] == names[-1] == "6424da3b-torch2.14.1-cu130-sm90-b83668ef762d"


def test_text_from_records_stays_text(index, cache, site, tmp_path):
    stock(cache, tmp_path, make_record())
    index()
    ordinary = set(Page(site / "index.html").tags)
    text = '../"><img src=x>&amp; $rows é'
    odd = make_record(
        revision=replace(REVISION, ref=text, commit=text),
        target=replace(TARGET, cuda=text),
        extensions=(text,),
    )
    stock(cache, tmp_path, odd)
    assert all(re.fullmatch(r"[\w.-]+", wheel["index"]) for wheel in index()["wheels"])
    page = Page(site / "index.html")
    assert set(page.tags) == ordinary
    assert sum(text in each for each in page.texts) == 3


def test_credentials_in_the_url_reach_no_page(index, cache, site, tmp_path):
    stock(cache, tmp_path, make_record())
    [wheel] = index("--url", "https://me:secret@example.org/$x/?token=secret")["wheels"]
    assert f" https://example.org/%24x/{wheel['index']}/ " in wheel["install"]
    assert "secret" not in (site / "index.html").read_text()


def test_a_second_run_follows_the_cache_and_leaves_other_files(index, cache, site, tmp_path):
    gone, stays = (stock(cache, tmp_path, make_record(arch)) for arch in ("8.0", "9.0"))
    index()
    (site / "notes").mkdir()
    (site / "notes" / "index.html").touch()
    (cache / wheel_path(gone)).with_suffix(".json").unlink()
    [wheel] = index()["wheels"]
    assert wheel["filename"] == stays.filename
    assert {path.name for path in site.iterdir()} == {"index.html", "notes", wheel["index"]}


def test_a_damaged_wheel_is_left_out_or_taken_from_the_next_cache(index, cache, site, tmp_path):
    stock(cache, tmp_path, make_record("8.0"))
    os.truncate(cache / wheel_path(stock(cache, tmp_path, make_record())), 100)
    assert len(index()["wheels"]) == len(list(site.rglob("*.whl"))) == 1
    stock(tmp_path / "next", tmp_path, make_record())
    assert len(index("--cache", str(tmp_path / "next"))["wheels"]) == 2


def test_an_empty_or_unreadable_cache_does_not_empty_the_index(index, cache, site, tmp_path):
    stock(cache, tmp_path, make_record())
    index()
    before = set(site.rglob("*"))
    cache.rename(tmp_path / "moved")
    cache.mkdir()
    assert index(status=2)["error"]["id"] == "cache-empty"
    cache.rmdir()
    cache.touch()
    assert index(status=3)["error"]["id"] == "cache-unreadable"
    assert set(site.rglob("*")) == before


def test_an_unmounted_cache_beside_another_withdraws_nothing(index, cache, site, tmp_path):
    stock(cache, tmp_path, make_record("8.0"))
    stock(tmp_path / "next", tmp_path, make_record("9.0"))
    both = ("--cache", str(tmp_path / "next"))
    index(*both)
    before = set(site.rglob("*"))
    cache.rename(tmp_path / "moved")
    assert "does not exist" in index(*both, status=3)["error"]["cause"]
    cache.mkdir()
    assert "is empty" in index(*both, status=3)["error"]["cause"]
    assert set(site.rglob("*")) == before
    assert len(index(*both, "--cache", str(tmp_path / "moved"))["wheels"]) == 2


def test_somebody_elses_page_is_not_overwritten(index, cache, site, tmp_path):
    stock(cache, tmp_path, make_record())
    site.mkdir()
    (site / "index.html").write_text("My site")
    assert index(status=2)["error"]["id"] == "index-invalid"
    assert [path.read_text() for path in site.iterdir()] == ["My site"]


@pytest.mark.parametrize("withdrawn", [False, True])
def test_the_users_files_in_a_variants_folder_stay(index, cache, site, tmp_path, withdrawn):
    entry = stock(cache, tmp_path, make_record("8.0"))
    stock(cache, tmp_path, make_record("9.0"))
    index()
    ours, (wheel,) = set(contents(site)), site.rglob(entry.filename)
    project, variant = wheel.parents[:2]
    shutil.copytree(variant, site / f"backup-{'0' * 12}")
    shutil.copytree(project, variant / "backup")
    (variant / "alias").symlink_to(project)
    make_wheel(project, make_record("7.5"))
    plant(variant, "apex/apex-9-py3-none-any.whl", "tools/index.html", "tools/t-1-py3-none-any.whl")
    theirs = {path: data for path, data in contents(site).items() if path not in ours}
    if withdrawn:
        (cache / wheel_path(entry)).with_suffix(".json").unlink()
    index()
    assert theirs.items() <= contents(site).items()
    assert {p.exists() for p in (wheel, project / "index.html", variant / "index.html")} == {
        not withdrawn
    }


@pytest.mark.parametrize("name", ["index.html", "apex", "apex/index.html", "apex/{filename}"])
@pytest.mark.parametrize("is_link", [False, True])
def test_nothing_in_a_variants_folder_is_overwritten(index, cache, site, tmp_path, name, is_link):
    stock(cache, tmp_path, make_record())
    [wheel] = index()["wheels"]
    shutil.rmtree(site)
    plant(site, path := f"{wheel['index']}/{name.format(**wheel)}")
    if is_link:
        (site / path).symlink_to((site / path).rename(tmp_path / "target"))
    before = contents(site)
    assert index(status=2)["error"]["id"] == "index-invalid"
    assert contents(site) == before


@pytest.mark.parametrize("withdrawn", [False, True])
def test_a_published_wheel_that_was_changed_is_kept(index, cache, site, tmp_path, withdrawn):
    entry = stock(cache, tmp_path, make_record("8.0"))
    stock(cache, tmp_path, make_record("9.0"))
    index()
    (wheel,) = site.rglob(entry.filename)
    wheel.write_bytes(b"signed")
    if withdrawn:
        (cache / wheel_path(entry)).with_suffix(".json").unlink()
    index()
    assert b"signed" in contents(wheel.parent).values()
    assert withdrawn or wheel.read_bytes() == (cache / wheel_path(entry)).read_bytes()


def test_the_front_page_is_titled_after_the_wheels(index, cache, site, tmp_path):
    wheel = make_wheel(tmp_path, make_record())
    other = wheel.rename(wheel.with_name(wheel.name.replace("apex", "Other_Kernels")))
    open_caches(cache).store(other, make_record(), CHECKS)
    index()
    assert Page(site / "index.html").texts.count("other-kernels wheels") == 2
