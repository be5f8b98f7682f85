import os
import time

import pytest

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.pipeline.dependency import package, torch_choice
from apex_build.pipeline.dependency.instructions import MATCH_RUNTIME
from support.builds import Environment
from support.toolchains import write

FILES = [f"../{name}" for name in ("uv.lock", "poetry.lock", "requirements.txt", "pyproject.toml")]
CU118 = "https://mirror.invalid/whl/cu118"


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Write the project's files, and return the requirement chosen or the error's text."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_TORCH_BACKEND", *torch_choice._UV_INDEXES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "active/bin"))
    monkeypatch.setattr(torch_choice, "pythons_to_try", lambda _: [])
    monkeypatch.chdir(tmp_path)

    def run(installer, files, own="torch"):
        for name, data in package.render("apex", "0.1", {}, [own], FILES, FILES, ()).items():
            write(tmp_path / "apex" / name, data.decode())
        for name, text in files.items():
            write(tmp_path / name, text)
        python = str(tmp_path / "build/bin/python")
        try:
            torch = torch_choice.choose_torch(
                package.read(tmp_path / "apex"), installer, python, "3.11"
            )
        except UnsupportedError as error:
            return str(error).replace(f"{tmp_path}/", "")
        return torch.requirement

    return run


def install(folder, version, cuda="12.4"):
    full = version if "+" in version else f"{version}+cu{cuda.replace('.', '')}"
    made = Environment.with_torch(folder, full, cuda)
    write(made.site / f"torch-{version}.dist-info/INSTALLER", "Poetry 2")
    return write(made.site / f"torch-{version}.dist-info/RECORD")


def lock(*versions):
    entry = '[[package]]\nname = "torch"\nversion = "{}"\n'
    return "".join(map(entry.format, versions))


def project(torch):
    return f'[project]\ndependencies = ["{torch}", "apex"]\n'


REQUIREMENTS, PYPROJECT = "requirements.txt", "pyproject.toml"


@pytest.mark.parametrize(
    ("installer", "files", "expected"),
    [
        ("pip", {PYPROJECT: project("torch==2.6.0"), "uv.lock": lock("2.7.1")}, "torch===2.6.0"),
        (
            "pip",
            {REQUIREMENTS: "torch==2.5.1", PYPROJECT: project("torch==2.6.0")},
            "torch===2.6.0",
        ),
        ("pip", {REQUIREMENTS: "torch>=2"}, "torch==2.6.0 to the dependencies in requirements.txt"),
        (
            "uv",
            {PYPROJECT: project("torch==2.6.0"), "uv.lock": lock("2.6.0+cu118")},
            "torch==2.6.0+cu118",
        ),
        ("uv", {PYPROJECT: project("torch>=2"), REQUIREMENTS: "torch==2.6.0"}, "torch===2.6.0"),
        (
            "uv",
            {PYPROJECT: f'[[tool.uv.index]]\nurl = "{CU118}"', REQUIREMENTS: "torch==2.6.0"},
            "torch==2.6.0+cu118",
        ),
        (
            "uv",
            {REQUIREMENTS: "torch==2.6.0", "uv.lock": lock("2.7.1")},
            "several: 2.7.1+cu126 in uv.lock; 2.6.0+cu124 in requirements.txt",
        ),
        ("uv", {"uv.lock": lock("2.6.0", "2.6.0+cu118")}, "several"),
        (
            "uv",
            {REQUIREMENTS: "./apex", PYPROJECT: project("torch==2.6.0")},
            "torch==2.6.0 to the dependencies in requirements.txt",
        ),
        (
            "uv",
            {REQUIREMENTS: "-r new.txt", "new.txt": "torch==2.6.0"},
            'cache-keys in apex/pyproject.toml:\n{ file = "../new.txt" },',
        ),
    ],
)
def test_with_no_torch_in_sight_the_files_decide(installer, files, expected, choose):
    assert expected in choose(installer, files)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_packages_own_pin_serves_where_the_project_has_none(installer, choose):
    assert choose(installer, {REQUIREMENTS: "./apex"}, own="torch==2.6.0") == "torch===2.6.0"


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_pin_beats_the_torch_that_it_is_about_to_replace(installer, choose, tmp_path):
    install(tmp_path / "build", "2.5.1")
    assert choose(installer, {}) == "torch===2.5.1"
    assert choose(installer, {REQUIREMENTS: "torch==2.6.0+cu118"}) == "torch==2.6.0+cu118"


@pytest.mark.parametrize("text", ["[project", "tool.uv = 1", "[[tool.uv.index]]\nname = 'a'"])
def test_a_broken_pyproject_is_named(text, choose, tmp_path):
    with pytest.raises(InputError) as raised:
        choose("uv", {PYPROJECT: text})
    assert raised.value.finding.id == "settings-invalid"
    assert raised.value.finding.cause.startswith(f"{tmp_path / PYPROJECT} cannot be read")


def test_match_runtime_beats_every_file(choose, tmp_path):
    install(tmp_path / "build", "2.7.1", "12.6")
    files = {
        REQUIREMENTS: "torch==2.6.0",
        PYPROJECT: project("torch") + MATCH_RUNTIME.format(name="apex"),
    }
    assert choose("uv", files) == "torch===2.7.1"


@pytest.mark.parametrize("folder", ["active", ".venv"])
def test_uv_pip_would_keep_another_variant_that_the_pin_admits(folder, choose, tmp_path):
    install(tmp_path / folder, "2.6.0+cu118", "11.8")
    assert "Write torch==2.6.0+cu118 there" in choose("uv", {REQUIREMENTS: "torch==2.6.0"})
    assert choose("uv", {REQUIREMENTS: "torch==2.6.0+cu118"}) == "torch==2.6.0+cu118"
    assert choose("uv", {REQUIREMENTS: "torch==2.7.1"}) == "torch===2.7.1"


def test_uvs_variables_choose_the_variant(choose, monkeypatch):
    monkeypatch.setenv("UV_INDEX", f"cu={CU118}")
    assert choose("uv", {REQUIREMENTS: "torch==2.6.0"}) == "torch==2.6.0+cu118"
    monkeypatch.setenv("UV_TORCH_BACKEND", "auto")
    assert "UV_TORCH_BACKEND=auto chooses the variant" in choose("uv", {})


def test_under_poetry_the_later_of_its_install_and_its_lock_decides(choose, tmp_path):
    assert "Put poetry on PATH" in choose("poetry", {PYPROJECT: project("torch==2.6.0")})
    record, now = install(tmp_path / "env", "2.7.1", "12.6"), time.time()
    write(tmp_path / "active/bin/poetry", f"#!/bin/sh\necho {tmp_path}/env/bin/python").chmod(0o755)
    assert choose("poetry", {}) == "torch===2.7.1"

    def with_ages(of_lock, of_torch):
        os.utime(write(tmp_path / "poetry.lock", lock("2.6.0")), (now, now - of_lock))
        os.utime(record, (now, now - of_torch))
        return choose("poetry", {})

    assert with_ages(60, 5) == "torch===2.7.1"  # poetry add
    assert with_ages(5, 60) == "torch===2.6.0"  # git pull, then poetry install
    assert with_ages(10**6, 10**5) == "torch===2.6.0"  # a lock that was copied with its date
    write(record.with_name("INSTALLER"), "pip")
    assert with_ages(60, 5) == "torch===2.6.0"
