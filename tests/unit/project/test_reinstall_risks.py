from types import SimpleNamespace

import pytest

from apex_build.project.reinstall_risks import reinstall_risks, warn_if_undone
from support.apex_trees import write_files
from support.events import listen

URL = "https://me:secret@example.org/apex.git"
LOCKED = '[[package]]\nname = "torch"\n\n[[package]]\nname = "apex"\nversion = "0.1"\n'
OURS = "third_party/apex"


@pytest.fixture
def undoes(tmp_path):
    def undoes(files):
        write_files(tmp_path, {**files, f"{OURS}/apex-build.toml": ""})
        return [
            str(f).removeprefix(f"{tmp_path}/") for f in reinstall_risks("apex", tmp_path, "1+ab")
        ]

    return undoes


@pytest.mark.parametrize(
    ("file", "text", "start"),
    [
        ("uv.lock", "version = 1", " has no apex, so `uv sync` removes it"),
        ("poetry.lock", '[[package]]\nname = "apexcharts"', " has no apex, so `poetry sync`"),
        ("uv.lock", f'{LOCKED}source = {{ registry = "https://pypi.org" }}', ":5 asks an index"),
        ("uv.lock", f'{LOCKED}source = {{ directory = "vendor" }}', ":5 takes apex from vendor"),
        ("uv.lock", f'{LOCKED}source.git = "file:///a?rev=b#c"', ":7 takes apex from file:///a,"),
        (
            "poetry.lock",
            f'{LOCKED}[package.source]\ntype = "git"\nurl = "{URL}"',
            ":5 takes apex from https://example.org/apex.git, so `poetry sync` replaces",
        ),
        ("requirements.txt", f"torch\napex @ git+{URL}", ":2 takes apex from https://example"),
        ("requirements/gpu.txt", "Apex>=0.1", ":1 asks an index"),
        ("requirements.txt", "./dist/apex-1+cd-py3-none-any.whl", ":1 takes apex from ./dist"),
        ("pyproject.toml", "[dependency-groups]\ngpu = ['apex']", ":2 asks an index"),
        ("setup.py", "setup(keywords=['apex'],\n  install_requires=['apex'])", ":2 asks an index"),
    ],
)
def test_what_undoes_it(undoes, file, text, start):
    [found] = undoes({file: text})
    assert found.startswith(file + start)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": f"./{OURS}\napex @ file:{OURS}\n-e {OURS}/\n# apex"},
        {"requirements.txt": "apex==1+ab\napex @ file:///d/apex-1%2Bab-py3-none-any.whl"},
        {"environment.yml": f"name: apex\nprefix: /envs/apex\ndependencies:\n- pip:\n  - ./{OURS}"},
        {"uv.lock": f'{LOCKED}source = {{ directory = "{OURS}" }}'},
        {"poetry.lock": f'{LOCKED}[package.source]\ntype = "directory"\nurl = "{OURS}"'},
        {
            "uv.lock": "version = 1",
            "pyproject.toml": f"""
                project.dependencies = ["apex"]
                tool.uv.sources.apex.path = "{OURS}"
                tool.uv.extra-build-dependencies.apex = [{{ requirement = "torch" }}]
            """,
        },
        {"Dockerfile": f"RUN pip install git+{URL}", "examples/requirements.txt": "apex"},
        {"pyproject.toml": "apex = ["},
    ],
)
def test_what_does_not(undoes, files):
    assert undoes(files) == []


@pytest.mark.parametrize(
    ("file", "text", "start"),
    [
        ("requirements.txt", "mamba\nmamba-ssm-extra\nMamba_SSM[a]>=2", ":3 asks an index for"),
        ("requirements.txt", "-e git+https://a.invalid/b#egg=mamba.ssm", ":1 takes mamba-ssm from"),
        ("requirements.txt", "./mamba_ssm-2-py3-none-any.whl", ":1 takes mamba-ssm from ./"),
        ("pyproject.toml", "[tool.poetry.dependencies]\n'mamba.ssm' = '2'", ":2 asks an index"),
        ("poetry.lock", '[[package]]\nname = "Mamba_ssm"', ":2 asks an index"),
        ("uv.lock", LOCKED, " has no mamba-ssm, so `uv sync` removes it"),
    ],
)
def test_any_package_is_found_by_each_spelling_of_its_name(tmp_path, file, text, start):
    [found] = reinstall_risks("mamba-ssm", write_files(tmp_path, {file: text}))
    assert str(found).startswith(f"{tmp_path / file}{start}")


@pytest.mark.parametrize(
    ("name", "unrelated", "brought"),
    [("apex", True, "PyPI's unrelated package"), ("mamba-ssm", False, "another build")],
)
def test_the_warning_covers_the_project_of_the_environment(
    name, unrelated, brought, tmp_path, monkeypatch
):
    write_files(tmp_path, {"a/requirements.txt": name, "a/.venv/pyvenv.cfg": ""})
    monkeypatch.chdir(tmp_path)
    events, interpreter = [], SimpleNamespace(prefix=tmp_path / "a/.venv")
    listen(events.append)
    wheel = tmp_path / f"{name.replace('-', '_')}-1+ab-py3-none-any.whl"
    warn_if_undone(name, wheel, interpreter, (), unrelated_on_pypi=unrelated)
    [warning] = events
    assert f"a/requirements.txt:1 asks an index for {name}, so" in warning.text
    assert f"can bring {brought} instead" in warning.text and f"declare {name} as" in warning.text
