"""What a project requires. No URL here is opened."""

import pytest

from apex_build.core.errors import InputError
from apex_build.project.dependencies import Reader
from support.toolchains import write

URL = "https://example.invalid/a/b.git"


def parsed(folder, text):
    return [(d.name, d.versions, d.source, d.ref) for d in Reader(folder, "3.11").parse(text, "x")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Flash_Attn[a] == 2.8", ("flash-attn", "==2.8", None, None)),
        ("a; python_version > '3.6'", ("a", "", None, None)),
        (f"git+{URL}@v1", ("", "", URL, "v1")),
        (f"a[b] @ git+{URL}@x/y#subdirectory=c/d/", ("a", "", f"{URL}#subdirectory=c/d", "x/y")),
        (f"git+{URL}#egg=a&subdirectory=c", ("", "", f"{URL}#subdirectory=c", None)),
        (f"git+{URL}/#subdirectory=c&egg=a", ("", "", f"{URL}#subdirectory=c", None)),
        ("git@example.invalid:a/b.git@v1", ("", "", "git@example.invalid:a/b.git", "v1")),
        ("https://example.invalid/a/b/archive/v1.zip", ("", "", URL[:-4], "v1")),
        ("./ops[extra]", ("", "", "TOP/ops", None)),
        ("ops", ("", "", "TOP/ops", None)),
        ("module", ("module", "", None, None)),
        ("a-1.tar.gz#subdirectory=c", ("", "", "TOP/a-1.tar.gz#subdirectory=c", None)),
        ("a @ file://TOP/ops", ("a", "", "TOP/ops", None)),
        ("a @ https://example.invalid/a-1-py3-none-any.whl", ("", "", None, None)),
        ("https://example.invalid/a-1.tar.gz", ("", "", None, None)),
        ("hg+https://example.invalid/a", ("", "", None, None)),
        ("python=3.8", ("", "", None, None)),
    ],
)
def test_one_requirement(text, expected, tmp_path):
    write(tmp_path / "ops/setup.py")
    write(tmp_path / "module/__init__.py")
    expected = tuple(each and each.replace("TOP", str(tmp_path)) for each in expected)
    assert parsed(tmp_path, text.replace("TOP", str(tmp_path))) == [expected]


def test_a_marker_rules_one_out(tmp_path):
    assert not parsed(tmp_path, f"git+{URL} ; python_version < '3.11'")


@pytest.mark.parametrize("text", ["git+https://me:se/cret@host/a.git", "me:secret@host.invalid/a"])
def test_a_mistyped_login_is_not_shown(text, tmp_path):
    with pytest.raises(InputError) as raised:
        parsed(tmp_path, text)
    assert "cret" not in str(raised.value)


FILES = {
    "requirements.txt": "--index-url https://example.invalid\n-r more/a.txt\n-e ./ops  # ours\n",
    "more/a.txt": "one==1 \\\n  --hash=sha256:0\n-r ../requirements.txt\n",
    "environment.yml": f"dependencies:\n  - conda\n  - pip:\n    - two -f {URL}\n  - conda-too\n",
    "setup.py": "setup(install_requires=['three'],\n extras_require={'a': ['four']})",
    "README.md": f"Run:\n\n    pip install git+{URL}#subdirectory=x\n\nSee git+{URL}\n",
    "pyproject.toml": f"""
[project]
dependencies = ["Five>=1"]
optional-dependencies.Fast_Path = ["six"]
[dependency-groups]
dev = ["seven", {{include-group = "x"}}]
[tool.uv.sources]
five = {{git = "{URL}", tag = "v5", subdirectory = "s"}}
six = [{{path = "no", marker = "python_version < '3'"}}, {{path = "six"}}]
seven = {{index = "other"}}
""",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_project(encoding, tmp_path):
    for name, text in FILES.items():
        write(tmp_path / name).write_text(text, encoding, newline="\r\n")
    found = Reader(tmp_path, "3.11").project()
    assert {d.place: (d.name, d.source, d.ref, d.optional) for d in found} == {
        "README.md:3": ("", f"{URL}#subdirectory=x", None, "only in instructions"),
        "environment.yml:4": ("two", None, None, ""),
        "pyproject.toml:3": ("five", f"{URL}#subdirectory=s", "v5", ""),
        "pyproject.toml:4": ("six", str(tmp_path / "six"), None, "in the extra [fast-path]"),
        "pyproject.toml:6": ("seven", None, None, "in the extra [dev]"),
        "more/a.txt:1": ("one", None, None, ""),
        "requirements.txt:3": ("", str(tmp_path / "ops"), None, ""),
        "setup.py:1": ("three", None, None, ""),
        "setup.py:2": ("four", None, None, "in extras_require"),
    }


@pytest.mark.parametrize(
    ("name", "text", "blamed"),
    [
        ("requirements.txt", "-r absent.txt", "absent.txt"),
        ("requirements.txt", "a; python_version <<", "requirements.txt"),
        ("pyproject.toml", "project = 1", "pyproject.toml"),
    ],
)
def test_a_broken_file_is_named(name, text, blamed, tmp_path):
    write(tmp_path / name, text)
    with pytest.raises(InputError, match=f"{blamed} cannot be read"):
        [*Reader(tmp_path, "3.11").project()]
