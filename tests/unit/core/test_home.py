"""The folders that apex-build keeps."""

from apex_build.core import home
from support.toolchains import write


def test_a_folder_that_was_left_half_filled_is_started_afresh(tmp_path):
    leftover = write(tmp_path / "item/half")
    for name in ("first", "second"):
        home.fill_once(tmp_path / "item", lambda folder, name=name: write(folder / name))
    assert not leftover.exists()
    assert [path.name for path in (tmp_path / "item").glob("[!.]*")] == ["first"]


def test_an_item_is_not_removed_while_it_is_filled(tmp_path):
    item = home.Item("sources", write(tmp_path / "item/file").parent, 0, 0)
    with home.locked(item.path):
        assert not home.remove(item)
    assert home.remove(item) and not item.path.exists()


def test_removing_objects_leaves_nothing_behind(tmp_path):
    assert home.remove(home.Item("objects", write(tmp_path / "objects/one.o"), 0, 0))
    assert not list((tmp_path / "objects").iterdir())
