"""The real pip and uv, on a fresh clone of a project that has run `init`."""

import shutil

import pytest

from support.projects import NEW, OLD, team  # noqa: F401


def uv_project(team):
    return f"""
[project]
name = "trainer"
version = "1"
requires-python = ">=3.10"
dependencies = ["torch=={OLD}", "apex"]

[[tool.uv.index]]
url = "{team.registry.index}"
"""


@pytest.mark.exhaustive
def test_pip_gets_a_wheel_for_the_torch_that_it_is_about_to_install(team):
    clone = team.project("pip", {"requirements.txt": f"torch=={OLD}\n"})
    clone.create_environment()
    clone.pip("install", "-r", "requirements.txt").succeeded()
    assert clone.has_apex_for(OLD)
    clone.pip("check").succeeded()

    clone.change_torch("requirements.txt")
    clone.pip("install", "-r", "requirements.txt").succeeded()
    assert clone.has_apex_for(NEW)

    # With no pin it is the installed torch, which isolation hides; and the wheel is cached.
    (clone.folder / "requirements.txt").unlink()
    clone.pip("uninstall", "-y", "apex").succeeded()
    clone.pip("install", "./third_party/apex", compilers=False).succeeded()
    assert clone.has_apex_for(NEW)


def test_uv_sync_gets_a_wheel_keeps_it_and_follows_torch(team):
    clone = team.project("uv", {"pyproject.toml": uv_project(team)})
    clone.uv("lock", compilers=False).succeeded()
    assert "cu132" not in (clone.folder / "uv.lock").read_text()
    clone.uv("sync").succeeded()
    assert clone.has_apex_for(OLD)
    progress = (team.folder / "home/logs/installing-apex.log").read_text()
    assert f"torch {OLD}" in progress and progress.endswith("==> Done\n")
    assert "apex" not in clone.uv("sync").succeeded().stderr
    clone.pip("check").succeeded()

    clone.change_torch("pyproject.toml")
    clone.uv("sync").succeeded()
    assert clone.has_apex_for(NEW)

    shutil.rmtree(clone.folder / ".venv")
    clone.uv("cache", "clean", "apex").succeeded()
    assert "Built apex" in clone.uv("sync", compilers=False).succeeded().stderr
    assert clone.has_apex_for(NEW)


def test_an_installer_that_shows_no_torch_is_told_the_line_to_add(team):
    clone = team.project("pip-unpinned", {"requirements.txt": "# no torch\n"})
    clone.create_environment()
    clone.uv("pip", "install", "--index", team.registry.index, f"torch=={OLD}").succeeded()
    run = clone.uv("pip", "install", "-r", "requirements.txt")
    assert run.status and "[torch-unknown]" in run.stderr and "match-runtime" in run.stderr
