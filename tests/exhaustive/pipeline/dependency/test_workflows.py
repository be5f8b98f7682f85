"""Everyday commands of the real installers. The torches are made up, and nothing is compiled."""

import os
import shutil

from support.builds import commit
from support.made_up_torches import CU118, NEW, OLD, PROJECT, has_apex_for, team, uv_project  # noqa: F401
from support.projects import Clone, real_poetry
from support.runs import User
from support.toolchains import write
from support.trees import edit, light_tree


def test_poetry_installs_with_no_lock_and_follows_add_and_a_pulled_lock(team, pytestconfig):
    sources = f'[{{ name = "ours", url = "{team.registry.index}" }}, {{ name = "PyPI" }}]'
    project = f"{PROJECT}\n[tool.poetry]\npackage-mode = false\nsource = {sources}\n"
    clone = team.project("poetry", {"pyproject.toml": project}, "--ext", "none")

    def poetry(*arguments):
        command = real_poetry(pytestconfig), *arguments
        return clone.run(*command, POETRY_VIRTUALENVS_IN_PROJECT=0).succeeded().stdout.strip()

    poetry("install")
    python = poetry("env", "info", "--executable")
    assert has_apex_for(clone, OLD, python)
    before = {name: (clone.folder / name).read_text() for name in ("pyproject.toml", "poetry.lock")}
    poetry("add", "torch==2.7.90")
    assert has_apex_for(clone, NEW, python)

    for name, text in before.items():
        os.utime(write(clone.folder / name, text), (0, 0))  # a copy may keep any date
    poetry("install")
    assert has_apex_for(clone, OLD, python)


def test_uv_follows_add_edits_and_variables_beside_a_stale_requirements_file(team):
    files = {
        "pyproject.toml": uv_project(team) + "[tool.uv]\n",
        "requirements.txt": "torch==2.6.90",
    }
    clone = team.project("uv", files, "--ext", "none")
    clone.uv("sync").succeeded()
    clone.uv("add", "torch==2.7.90").succeeded()
    assert has_apex_for(clone, NEW)
    assert "apex" not in clone.uv("sync").succeeded().stderr

    write(clone.folder / "vendor/apex/apex/optimizers/__init__.py", "EDITED = 1\n")
    clone.uv("sync").succeeded()
    clone.run(clone.python, "-c", "from apex.optimizers import EDITED").succeeded()
    assert "[unknown-ref]" in clone.uv("sync", APEX_BUILD_REF="v1").stderr
    run = clone.uv("sync", APEX_XENTROPY=1, APEX_BUILD_CACHE_ONLY=1)
    assert run.status and "Adding xentropy" in run.stderr


def test_uv_pip_follows_an_included_file_and_refuses_another_variant(team):
    files = {"requirements.txt": "-r pins/base.txt\n", "pins/base.txt": "torch==2.6.90\n"}
    clone = team.project("pip-uv", files, "--ext", "none")
    install = ("pip", "install", "--index", team.registry.index, "-r", "requirements.txt")
    clone.create_environment()
    clone.uv(*install).succeeded()
    assert has_apex_for(clone, OLD)
    edit(clone.folder / "pins/base.txt", "2.6.90", "2.7.90")
    clone.uv(*install).succeeded()
    assert has_apex_for(clone, NEW)

    edit(clone.folder / "pins/base.txt", "2.7.90", "2.6.90")
    clone.uv(*install).succeeded()  # uv now has a wheel for cu124 in its cache
    clone.uv("venv", "other").succeeded()
    other = clone.folder / "other"
    active = {"VIRTUAL_ENV": other, "PATH": f"{other}/bin:{os.defpath}"}
    cu118 = f"{team.registry.url}/cu118"
    clone.uv("pip", "install", "--index", cu118, "torch", **active).succeeded()
    run = clone.uv(*install, **active)
    assert run.status and f"Write torch=={CU118} there" in " ".join(run.stderr.split())
    edit(clone.folder / "pins/base.txt", "2.6.90", CU118)
    clone.uv(*install, **active).succeeded()
    assert has_apex_for(clone, CU118, other / "bin/python")


def test_a_workspaces_member_with_a_submodule_works_in_a_copy_without_git(team, tmp_path):
    index = uv_project(team).removeprefix(PROJECT)
    write(tmp_path / "pyproject.toml", f'[tool.uv.workspace]\nmembers = ["member"]\n{index}')
    member = write(tmp_path / "member/pyproject.toml", f"\N{BOM}{PROJECT}").parent
    commit(light_tree(member / "vendor/apex"))
    options = ("--json", "--source", "vendor/apex", "--ext", "none")
    for way in User(member, team.variables).run("init", *options).json["installers"][:2]:
        with (member / way["file"]).open("a") as file:
            file.write(way["lines"].rpartition("# beside the others")[2] + "\n")
    shutil.rmtree(member / "vendor/apex/.git")
    clone = Clone(tmp_path, team)
    clone.uv("sync", "--all-packages").succeeded()
    assert has_apex_for(clone, OLD)
    clone.uv("add", "--package", "trainer", "torch==2.7.90").succeeded()
    assert has_apex_for(clone, NEW)


def test_pips_prefix_does_not_take_the_tool(team, tmp_path):
    clone = team.project("pip", {"requirements.txt": "torch==2.6.90\n"}, "--ext", "none")
    clone.create_environment()
    clone.pip("install", "torch==2.6.90").succeeded()
    clone.uv("pip", "install", "pip").succeeded()
    install = (clone.python, "-m", "pip", "install", "-r", "requirements.txt")
    clone.run(*install, PIP_PREFIX="out", APEX_BUILD_HOME=tmp_path).succeeded()
    assert len(list(clone.folder.glob("out/lib/*/site-packages/apex"))) == 1


def test_the_tools_dependencies_come_from_the_projects_default_index(team, tmp_path):
    project = uv_project(team) + "default = true\n"
    clone = team.project("uv-index", {"pyproject.toml": project}, "--ext", "none")
    for name, version in (("pip", "99"), ("packaging", "1")):
        team.registry.add_wheel(name, version, {}, index="bare")
    shutil.copytree(
        team.registry.folder / "simple", team.registry.folder / "bare", dirs_exist_ok=True
    )
    edit(clone.folder / "pyproject.toml", "/simple", "/bare")
    run = clone.uv("sync", APEX_BUILD_HOME=tmp_path)
    assert run.status and "cannot be installed as tool.txt names it" in run.stderr
    assert "not found in the package registry" in " ".join(run.stderr.split())
    assert not list(tmp_path.glob("environments/*"))
