import os

import pytest

from apex_build.core.errors import InputError, UnsupportedError
from apex_build.pipeline.dependency import package, torch_choice
from apex_build.pipeline.dependency.instructions import MATCH_RUNTIME, NO_ISOLATION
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

    def run(installer, files, own="torch", command="", keys=()):
        keys = [*(package.cache_key("file", name) for name in FILES), *keys]
        for name, data in package.render("apex", "0.1", {}, [own], FILES, keys).items():
            write(tmp_path / "apex" / name, data.decode())
        for name, text in files.items():
            write(tmp_path / name, text)
        python = str(tmp_path / "build/bin/python")
        try:
            torch = torch_choice.choose_torch(
                package.read(tmp_path / "apex"), installer, python, "3.11", command
            )
        except UnsupportedError as error:
            return str(error).replace(f"{tmp_path}/", "")
        return torch.requirement

    return run


def install(folder, version, cuda="12.4"):
    full = version if "+" in version else f"{version}+cu{cuda.replace('.', '')}"
    made = Environment.with_torch(folder, full, cuda)
    write(made.site / f"torch-{version}.dist-info/RECORD")
    return made.site / "torch"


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
    assert choose(installer, {REQUIREMENTS: "torch==2.5.1"}) == "torch===2.5.1"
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
    assert "Write torch==2.6.0+cu118 in" in choose("uv", {REQUIREMENTS: "torch==2.6.0"})
    assert choose("uv", {REQUIREMENTS: "torch==2.6.0+cu118"}) == "torch==2.6.0+cu118"
    monkeypatch.setenv("UV_TORCH_BACKEND", "auto")
    assert "UV_TORCH_BACKEND=auto chooses the variant" in choose("uv", {})


def test_an_unpinned_torch_serves_uv_only_if_uv_would_notice_another(choose, tmp_path):
    folder = install(tmp_path / "build", "2.5.1").relative_to(tmp_path)
    assert choose("pip", {}) == "torch===2.5.1"
    key = f'{{ dir = "../{folder}" }},'
    assert f"cache-keys in apex/pyproject.toml:\n{key}" in choose("uv", {})
    assert choose("uv", {}, keys=[key]) == "torch===2.5.1"


@pytest.mark.parametrize(
    "setting",
    [
        """override-dependencies = ["torch; sys_platform == 'never'"]""",
        'exclude-dependencies = ["torch"]',
    ],
)
def test_a_torch_that_uv_leaves_out_is_never_the_locked_one(setting, choose, tmp_path):
    files = {PYPROJECT: f"{project('torch')}[tool.uv]\n{setting}", "uv.lock": lock("2.13.0")}
    assert NO_ISOLATION.format(name="apex") in choose("uv", files)
    key = package.cache_key("dir", str(install(tmp_path / "build", "2.14.1", "13.0")))
    assert choose("uv", files, keys=[key]) == "torch===2.14.1"


@pytest.mark.parametrize("date", [0, 2**32 - 1])
def test_under_poetry_its_command_decides_and_no_date(date, choose, tmp_path):
    assert "Put poetry on PATH" in choose("poetry", {PYPROJECT: project("torch==2.6.0")})
    install(tmp_path / "env", "2.7.1", "12.6")
    write(tmp_path / "active/bin/poetry", f"#!/bin/sh\necho {tmp_path}/env/bin/python").chmod(0o755)
    assert choose("poetry", {}) == "torch===2.7.1"

    os.utime(write(tmp_path / "poetry.lock", lock("2.6.0")), (date, date))
    assert choose("poetry", {}, command="add") == "torch===2.7.1"
    assert choose("poetry", {}, command="install") == "torch===2.6.0"
    assert "poetry add --lock" in choose("poetry", {})
    assert choose("poetry", {"poetry.lock": lock("2.7.1")}) == "torch===2.7.1"
