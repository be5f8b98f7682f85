import pytest

from apex_build.project.undoing import what_undoes_install
from support.apex_trees import write_files

URL = "https://me:secret@example.org/apex.git"
LOCKED = '[[package]]\nname = "torch"\n\n[[package]]\nname = "apex"\nversion = "0.1"\n'
OURS = "third_party/apex"


@pytest.fixture
def undoes(tmp_path):
    def undoes(files):
        write_files(tmp_path, {**files, f"{OURS}/apex-build.toml": ""})
        return [str(f).removeprefix(f"{tmp_path}/") for f in what_undoes_install(tmp_path, "1+ab")]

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
