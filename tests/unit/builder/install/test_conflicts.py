"""What --install refuses to replace."""

from types import SimpleNamespace

import pytest

from apex_build.core.errors import UnsupportedError
from apex_build.packages.apex.installing import ApexInstaller
from support.installs import distribution, old_apex
from support.toolchains import write
from support.trees import light_tree


def refusal(site, source=None):
    try:
        target = SimpleNamespace(site_packages=site, prefix=site)
        ApexInstaller().require_installable(target, {"syncbn"}, source)
    except UnsupportedError as error:
        return error.finding.id
    return None


@pytest.mark.parametrize(
    "sign", ["apex/.git/HEAD", "apex/.git", "apex/amp/.hg/x", "apex/setup.py", "apex-1.egg/.git"]
)
def test_a_checkout(tmp_path, sign):
    old_apex(tmp_path)
    assert refusal(tmp_path) is None
    write(tmp_path / sign)
    assert refusal(tmp_path) == "install-over-checkout"


def test_site_packages_that_is_itself_a_source_tree(tmp_path):
    assert refusal(light_tree(tmp_path / "site")) == "install-over-checkout"


def test_the_source_also_through_links(tmp_path):
    archive = write(tmp_path / "site/apex/apex.tar")
    (tmp_path / "link").symlink_to(archive)
    (tmp_path / "lib64").symlink_to("site")
    assert refusal(tmp_path / "lib64", str(tmp_path / "link")) == "install-over-checkout"


def test_a_link_to_a_checkout_may_go_unless_the_source_is_reached_through_it(tmp_path):
    write(tmp_path / "checkout/.git/HEAD")
    (tmp_path / "apex").symlink_to("checkout")
    assert refusal(tmp_path, str(tmp_path / "checkout")) is None
    assert refusal(tmp_path, str(tmp_path / "apex")) == "install-over-checkout"


@pytest.mark.parametrize(
    ("file", "is_refused"),
    [
        ("apex/plugin.py", True),
        ("./apex/plugin.py", True),
        ("syncbn.cpython-38-x86_64-linux-gnu.so", True),
        ("syncbn.py", True),
        ("syncbn/__init__.py", True),
        ("mlp_cuda.so", False),
        ("apex.pth", False),
        ("other/apex/__init__.py", False),
    ],
)
def test_files_of_another_distribution(tmp_path, file, is_refused):
    distribution(tmp_path, "apex_plugin-1.dist-info", {file: ""})
    assert refusal(tmp_path) == ("install-conflict" if is_refused else None)


@pytest.mark.parametrize(
    ("listing", "line"), [("top_level.txt", "apex"), ("installed-files.txt", "../apex/a.py")]
)
def test_files_of_a_distribution_without_a_record(tmp_path, listing, line):
    write(tmp_path / "nvidia_apex-0.1.egg-info" / listing, line)
    assert refusal(tmp_path) is None
    write(tmp_path / "apex/a.py")
    assert refusal(tmp_path) == "install-conflict"
