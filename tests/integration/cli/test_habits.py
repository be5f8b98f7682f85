"""What people are used to from pip, uv and apex's own setup.py, through whole commands."""

import sys

from apex_build.toolchain.python.interpreter import find_interpreter
from support.builds import Environment, commit, git
from support.events import listen
from support.toolchains import write


def test_pips_url_and_apexs_variables_in_a_dry_run(user, tree):
    pinned = commit(tree)
    git(tree, "branch", "release/1")
    commit(tree)
    source = f"apex @ git+{tree.as_uri()}@release/1#egg=apex"
    env = {"APEX_XENTROPY": 1, "APEX_FMHA": 1}
    run = user.build(source, "--arch", "8.0", "--arch", "9.0", "--dry-run", env=env).succeeded()
    assert (run.json["ref"], run.json["commit"]) == ("release/1", pinned)
    assert run.json["arch"] == ["8.0", "9.0"]
    assert run.json["ext"] == ["cpp_ext", "cuda_ext", "xentropy"]
    assert "APEX_XENTROPY=1" in run.stderr and "APEX_FMHA=1 is ignored" in run.stderr
    assert run.json["estimated_seconds"] > 60 and run.json["plan"][-1].startswith("time: roughly")
    user.build(source, "--fmha", "--arch", "9.0", env=env).refused("unknown-extension", 2)


def test_a_matrix_says_what_a_variable_does_and_how_long_it_takes(user, tree, tmp_path):
    file = write(tmp_path / "m.toml", '[matrix]\narch = ["8.0", "9.0"]\n')
    run = user.run(
        "matrix", file, "--source", tree, "--dry-run", "--json", env={"APEX_XENTROPY": 1}
    )
    assert all(cell["estimated_seconds"] > 60 for cell in run.succeeded().json["cells"])
    assert run.stderr.count("APEX_XENTROPY=1") == 1 and "for 2 builds" in run.stderr


def test_a_projects_venv_is_taken_if_no_other_python_has_torch(tmp_path, monkeypatch):
    project = Environment.with_torch(tmp_path / ".venv", "2.6.0")
    active = Environment.with_torch(tmp_path / "active", "2.7.0")
    monkeypatch.chdir(write(tmp_path / "src/train.py").parent)
    monkeypatch.setattr(sys, "executable", str(Environment.bare(tmp_path / "tool").python))
    monkeypatch.setenv("PATH", "")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)
    events = []
    listen(events.append)
    assert find_interpreter(None).executable == project.python
    monkeypatch.setenv("VIRTUAL_ENV", str(active.folder))
    listen(events.append)
    assert find_interpreter(None).executable == active.python
    assert [event.text for event in events] == [
        f"Using the project's environment, {project.folder}.",
        f"Using {active.python}. For the project's own, give --python {project.folder}.",
    ]
