"""What the first release left when it was killed."""

import pytest

from apex_build.builder.install import numbered_backup
from apex_build.builder.install.installed import read_listing
from support.events import listen
from support.installs import distribution, kept, old_apex, visible
from support.toolchains import write


def move_away(site, names):
    (site / ".apex-build-replaced").mkdir()
    for number, name in enumerate(names):
        (site / name).rename(site / ".apex-build-replaced" / str(number))


@pytest.mark.parametrize("moves", range(10))
def test_a_wheel_is_put_back_from_any_step(tmp_path, moves):
    old_apex(tmp_path)
    write(tmp_path / "apex/amp/__init__.py", "edited")
    write(tmp_path / "apex/mine.py", "mine")
    before = visible(tmp_path)
    order = [*read_listing(tmp_path / "apex-0.1.dist-info"), "apex", "apex-0.1.dist-info"]
    move_away(tmp_path, order[:moves])
    if moves > len(order):
        write(tmp_path / "apex/half.py")
        write(tmp_path / "apex-2.dist-info/METADATA")
    numbered_backup.recover(tmp_path)
    assert visible(tmp_path) == before
    assert not (tmp_path / ".apex-build-replaced").exists()


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("apex", {"apex/.git/HEAD": "", "apex/work.py": "mine"}),
        ("apex-0.1.egg", {"apex-0.1.egg/EGG-INFO/x": "", "easy-install.pth": "./apex-0.1.egg"}),
        ("apex.egg-link", {"apex.egg-link": "/checkout\n.", "easy-install.pth": "/checkout\n"}),
    ],
)
def test_other_kinds_are_put_back(tmp_path, name, files):
    for file, text in files.items():
        write(tmp_path / file, text)
    before = visible(tmp_path)
    move_away(tmp_path, [name])
    numbered_backup.recover(tmp_path)
    assert (visible(tmp_path), kept(tmp_path)) == (before, {})


def test_behind_a_finished_install_it_is_kept_and_named(tmp_path):
    write(tmp_path / "apex/work.py", "mine")
    move_away(tmp_path, ["apex"])
    distribution(tmp_path, "apex-2.dist-info", {"apex/__init__.py": ""})
    before, events = visible(tmp_path), []
    listen(events.append)
    numbered_backup.recover(tmp_path)
    assert (visible(tmp_path), kept(tmp_path)) == (before, {"0/work.py": b"mine"})
    assert ".apex-build-kept" in events[0].text
