"""The folders that apex-build keeps."""

import os
import shutil

import pytest

from apex_build.core import home
from apex_build.core.errors import UnsupportedError
from support.cache_items import contents, plant
from support.toolchains import write


def test_a_folder_that_was_left_half_filled_is_started_afresh(tmp_path):
    def half(folder):  # the copy is what a kill at this moment would leave
        write(folder / "half")
        shutil.copytree(folder, tmp_path / "killed/item")

    home.fill_once(tmp_path / "item", half)
    for name in ("first", "second"):
        item = home.fill_once(tmp_path / "killed/item", lambda f, name=name: write(f / name))
    assert [path.name for path in item.glob("[!.]*")] == ["first"]


@pytest.mark.parametrize("name", ["folder", "file", "link", "dangling"])
def test_what_a_user_has_under_the_wanted_name_is_not_replaced(tmp_path, name):
    plant(tmp_path, "folder/thesis.tex", "file")
    (tmp_path / "link").symlink_to("folder")
    (tmp_path / "dangling").symlink_to("unmounted")
    before = contents(tmp_path)
    with pytest.raises(UnsupportedError) as caught:
        home.fill_once(tmp_path / name, lambda folder: write(folder / "new"))
    assert caught.value.finding.id == "home-occupied"
    assert contents(tmp_path) == before


def test_an_empty_folder_is_filled(tmp_path):
    (tmp_path / "item").mkdir()
    assert home.is_filled(home.fill_once(tmp_path / "item", lambda folder: write(folder / "new")))


def test_an_item_is_not_removed_while_it_is_filled(tmp_path):
    item = home.Item("sources", home.fill_once(tmp_path / "item", lambda _: None), 0, 0)
    with home.locked(item.path):
        assert not home.remove(item)
    assert home.remove(item) and not item.path.exists()


def test_a_half_removed_item_is_not_used_and_can_still_be_removed(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    folder = home.fill_once(tmp_path / "item", lambda folder: write(folder / "bin/nvcc"))
    item = home.Item("toolchains", folder, 0, 0)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(os, "rmdir", interrupt)
        home.remove(item)
    assert not home.is_filled(folder)
    assert home.remove(item) and not folder.exists()


def test_removing_objects_leaves_nothing_behind(tmp_path):
    key = write(tmp_path / "objects" / ("a" * 64) / f"{'b' * 16}.o").parent
    assert home.remove(home.Item("objects", key, 0, 0))
    assert not list((tmp_path / "objects").iterdir())
