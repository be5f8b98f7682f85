"""Which revision --for builds, from real git repositories."""

import re

import pytest

from apex_build.cache import Caches
from apex_build.core.target import Target
from apex_build.packages.apex.project_source import locate_for
from apex_build.packages.apex.wanted import WANTED
from apex_build.packages.lookup import DEFAULT as APEX
from apex_build.pipeline.options import Request
from apex_build.project.scanner import scan
from support.apex_trees import write_files
from support.builds import commit, git, redirect
from support.events import listen

FORK = "https://example.invalid/lab/apex.git"
AMP = {"train.py": "from apex import amp"}


def pin(ref, url=APEX.upstream):
    return f"apex @ git+{url}@{ref}\n"


@pytest.fixture
def clone(tree, tmp_path, monkeypatch):
    """Its tag 25.04 has apex.amp, and v2 has not. NVIDIA's URL leads to it."""
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for name, value in redirect(APEX.upstream, tree.as_uri()).items():
        monkeypatch.setenv(name, value)
    for tag, date in {"ancient": "2019", "25.04": "2023"}.items():
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{date}-01-01T00:00:00Z")
        commit(write_files(tree, {"apex/amp/__init__.py": f"# {tag}"}), tag)
    git(tree, "rm", "-r", "apex/amp")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-12-01T00:00:00Z")
    commit(tree, "v2")
    return tree


@pytest.fixture
def locate(clone, tmp_path):
    """Return the ref that is taken, or None for the folder as it is, and what is said."""

    def locate(files, torch="2.14.1", **options):
        needs = scan(WANTED, write_files(tmp_path / "project", files))
        events = []
        listen(events.append)
        locator = APEX.locator(Caches.open((), offline=False), offline=False, cache_only=False)
        target = Target("3.11", "abi", "linux_x86_64", torch, "12.4", cxx11_abi=True)
        source = locate_for(needs, Request.parse(options).choice, target, locator)
        return source.revision.ref, "\n".join(event.text for event in events)

    return locate


def test_the_first_pin_that_works_wins_and_the_others_are_named(locate):
    pins = pin("gone") + pin("v2") + pin("$TAG") + pin("25.04") + pin("ancient") + pin("master")
    ref, said = locate({**AMP, "requirements.txt": pins})
    assert ref == "25.04" and "Using 25.04, which requirements.txt:4 pins" in said
    lost = [line for line in said.splitlines() if line.startswith("Not using")]
    reasons = ["no tag, branch or commit", "no apex.amp", "does not say", ":4 comes first"]
    assert all(reason in line for reason, line in zip(reasons, lost, strict=True))


def test_a_pin_that_is_too_new_for_torch_loses(locate):
    ref, said = locate({"requirements.txt": pin("v2") + pin("25.04")}, torch="2.4.0")
    assert ref == "25.04"
    assert "requirements.txt:1 pins: apex v2 needs torch 2.6 or newer" in said


def test_a_very_old_pin_wins_with_a_way_out(locate):
    ref, said = locate({**AMP, "requirements.txt": pin("ancient")})
    assert ref == "ancient" and "If it fails, use --ref 25.04" in said


def test_ref_overrules_a_pin(locate):
    ref, said = locate({"requirements.txt": pin("25.04")}, ref="v2")
    assert ref == "v2" and "requirements.txt:1 pins: --ref is given" in said


def test_a_fork_is_fetched_only_when_the_user_names_it(locate, clone, monkeypatch):
    files = {"requirements.txt": pin("25.04", FORK.replace("//", "//me:secret@"))}
    ref, said = locate(files)
    assert ref == "HEAD" and f"add --source {FORK}" in said
    assert not re.search(f"Fetching .*{FORK}", said) and "secret" not in said
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", FORK)
    ref, said = locate(files, source=FORK)
    assert ref == "25.04" and "Not using" not in said


def test_a_lock_file_stands_for_its_pyproject(locate, clone):
    pinned = git(clone, "rev-parse", "25.04")
    lock = f'[[package]]\nname = "apex"\nsource.git = "{APEX.upstream}?rev=25.04#{pinned}"'
    project = f"project.dependencies = [{pin('25.04').strip()!r}]"
    ref, said = locate({"uv.lock": lock, "pyproject.toml": project})
    assert ref == pinned and "uv.lock:3 pins" in said and "Not using" not in said


def test_a_submodule_is_a_pin(locate, clone, tmp_path):
    project, pinned = tmp_path / "project", git(clone, "rev-parse", "25.04")
    write_files(project, {".gitmodules": f'[submodule "a"]\npath = a\nurl = {APEX.upstream}\n'})
    commit(project)
    git(project, "update-index", "--add", "--cacheinfo", f"160000,{pinned},a")
    git(project, "commit", "-m", "Add apex")
    assert locate({})[0] == pinned


def test_a_clean_clone_gives_another_revision_only_when_one_is_needed(locate, clone):
    write_files(clone, {"build.log": "", "dist/a.whl": ""})
    assert locate({"train.py": "import apex"}, source=clone)[0] is None
    assert locate(AMP, source=clone)[0] == "25.04"
    assert locate({"requirements.txt": pin("ancient")}, source=clone)[0] == "ancient"
    assert not (clone / "apex/amp").exists()


@pytest.mark.parametrize("work", ["apex/__init__.py", "apex/new.py", "commit"])
def test_a_clone_with_the_users_work_is_built_as_it_is(locate, clone, work):
    write_files(clone, {work: "# mine"})
    if work == "commit":
        git(clone, "remote", "add", "origin", FORK)
        commit(clone)
    ref, said = locate({**AMP, "requirements.txt": pin("25.04")}, source=clone)
    assert ref is None and "requirements.txt:1 pins" in said and "built as it is" in said
