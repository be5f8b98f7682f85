"""The shortcuts hold under the tests' torch, which is the newest."""

from support.habits import check_shortcuts


def test_files_are_joined_and_another_architecture_adds_only_device_code(user, tmp_path):
    check_shortcuts(user, tmp_path / "tree")
