import pytest

from apex_build.core.errors import InputError
from apex_build.project.torch_pins import read_files
from support.toolchains import write

CU118 = "https://mirror.invalid/whl/cu118"


@pytest.mark.parametrize(
    ("text", "release", "index"),
    [
        ("numpy\ntorchvision==0.21.0\nTorch == 2.6  # old\n", "2.6.0+cu124", None),
        ("torch==2.5.*\n", "2.5.1+cu124", None),
        ("torch==2.6.0 \\\n    --hash=sha256:00\n", "2.6.0+cu124", None),
        (f"--extra-index-url {CU118}\ntorch==2.6.0\n", "2.6.0+cu118", CU118),
        ("-i https://mirror.invalid/simple\ntorch==2.6.0\n", "2.6.0+cu124", None),
        (
            "torch==2.4.1; python_version < '3.9'\ntorch==2.7.1; python_version >= '3.9'",
            "2.7.1+cu126",
            None,
        ),
        ("torch\n-c more/pins.txt\n", "2.8.0+cu128", None),
        ("torch==2.5.*\ntorch==2.5.0\n", "2.5.0+cu124", None),
        ("torch>=2.6\n", "None", None),
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_requirements_file_gives_one_release(text, release, index, encoding, newline, tmp_path):
    write(tmp_path / "more/pins.txt", "torch==2.8.0\n-r ../requirements.txt\n")
    (tmp_path / "requirements.txt").write_text(text, encoding, newline=newline)
    (pin,) = read_files([tmp_path / "requirements.txt"], "3.11")[0].pins
    assert (str(pin.release), pin.release and pin.release.index) == (release, index)


PROJECT = '[project]\ndependencies = ["numpy", "torch (==2.6.0)"]\n'
EXPLICIT = f'[[tool.uv.index]]\nname = "cu"\nurl = "{CU118}"\nexplicit = true\n'
LOCKED = '[[package]]\nname = "torch"\nversion = "{}"\n{}\n'


@pytest.mark.parametrize(
    ("name", "text", "releases"),
    [
        ("pyproject.toml", f"\N{BOM}{PROJECT}", ["2.6.0+cu124"]),
        ("pyproject.toml", PROJECT + EXPLICIT, ["2.6.0+cu124"]),
        (
            "pyproject.toml",
            f'{PROJECT}{EXPLICIT}[tool.uv.sources]\ntorch = {{ index = "cu" }}',
            ["2.6.0+cu118"],
        ),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "2.7.1"', ["2.7.1+cu126"]),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = { version = "^2.7" }', []),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=2.5=py3*", ["2.5.1+cu124"]),
        ("environment.yml", "dependencies:\n  - pytorch-cuda=11.8\n  - pytorch", []),
        ("environment.yml", "dependencies:\n- pip:\n  - 'torch==2.7.1'", ["2.7.1+cu126"]),
        (
            "uv.lock",
            LOCKED.format("2.4.1", "resolution-markers = [\"sys_platform == 'none'\"]")
            + LOCKED.format("2.6.0+cu118", f'source = {{ registry = "{CU118}" }}'),
            ["2.6.0+cu118"],
        ),
        (
            "poetry.lock",
            LOCKED.format("2.4.1", "markers = 'python_version < \"3.9\"'")
            + LOCKED.format("2.6.0", "markers = 'extra == \"old\"'")
            + LOCKED.format("2.7.1", ""),
            ["2.6.0+cu124", "2.7.1+cu126"],
        ),
    ],
)
def test_other_files_give_the_releases_that_may_apply_here(name, text, releases, tmp_path):
    (file,) = read_files([write(tmp_path / name, text), tmp_path / "absent.txt"], "3.11")
    assert [str(pin.release) for pin in file.pins] == releases


def test_dependencies_of_the_wrong_shape_are_a_named_error(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_files([write(tmp_path / "pyproject.toml", "project = 1")], "3.11")
