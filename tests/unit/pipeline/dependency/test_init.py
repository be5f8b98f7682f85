import io
import json
import os
import zipfile
from pathlib import Path

import pytest

from apex_build.core.tables import tomllib
from apex_build.pipeline.dependency import package, tool_origin
from apex_build.pipeline.dependency.init import _pin_files, likely_target
from apex_build.pipeline.dependency.instructions import MATCH_RUNTIME, workspace_root
from apex_build.pipeline.options import Request
from support.builds import commit, files_in
from support.runs import User
from support.toolchains import write
from support.trees import edit, light_tree


@pytest.fixture
def project(tmp_path):
    user = User(
        tmp_path / "project", {"APEX_BUILD_HOME": tmp_path / "home", "APEX_BUILD_PYTHON": ""}
    )
    write(user.folder / "requirements.txt", "torch==2.6.0\n")
    return user


def init(user, *options):
    source = () if "--source" in options else ("--source", "my apex")
    return user.run("init", "--json", *source, *options)


def test_the_package_pins_a_commit_with_relative_paths_and_no_secret(project, tmp_path):
    head = commit(light_tree(project.folder / "my apex"), "v1")
    diff = "--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+x\n"
    options = ["--patch", write(project.folder / 'a,"é".diff', diff), "--xentropy"]
    options += ["--cache", "https://me:secret@cache.invalid/a?secret", "--cache", tmp_path / "c"]
    options += ["--cache", "https://cache.invalid/b#secret", "--cache", "~/c", "--ref", "v1"]
    project.variables["APEX_BUILD_CXX"] = "g++-12"
    run = init(project, *options, "--arch", "8.0", "--arch", "9.0", "--torch", "2.6").succeeded()
    folder = project.folder / "third_party/apex"
    assert tomllib.loads((folder / "apex-build.toml").read_text())["defaults"] == {
        "source": "../../my apex",
        "ref": head,
        "ext": ["xentropy"],
        "arch": "8.0,9.0",
        "patch": ['../../a,"é".diff'],
        "cache": ["https://cache.invalid/a", "../../../c", "https://cache.invalid/b", "~/c"],
    }
    assert "outside the project" in run.stderr and "secret" not in run.stderr + run.stdout
    assert "APEX_BUILD_CXX is not stored" in run.stderr and "needs the git history" in run.stderr
    assert not any(bytes(tmp_path) in data for data in files_in(folder).values())
    read = package.read(folder)
    assert [str(each) for each in read.dependencies] == ["torch==2.6.*", "packaging"]
    assert read.watches(project.folder / 'a,"é".diff')
    keys = tomllib.loads(read.file.read_text())["tool"]["uv"]["cache-keys"]
    variables = {key.get("env") for key in keys}
    assert {"APEX_BUILD_REF", "APEX_XENTROPY", "VIRTUAL_ENV"} < variables
    # uv would store their secrets.
    assert not {"APEX_BUILD_CACHE", "APEX_BUILD_SOURCE", "APEX_BUILD_ENV"} & variables


def test_a_variables_value_is_stored_only_if_it_is_plainly_no_secret(project):
    light_tree(project.folder / "my apex")
    given = ["WITH_OPS=1", "HF_TOKEN=hunter", "MIRROR=https://me:hunter@a.invalid"]
    run = init(project, *(f"--env={each}" for each in given)).succeeded()
    assert run.json["settings"]["env"] == ["WITH_OPS=1", "HF_TOKEN", "MIRROR"]
    assert "value of HF_TOKEN may be a secret" in run.stderr and "WITH_OPS" not in run.stderr
    written = [path.read_text() for path in project.folder.glob("third_party/apex/*.toml")]
    assert len(written) == 2 and "hunter" not in "".join([*written, run.stdout, run.stderr])


def test_uv_watches_the_variables_of_setup_py_except_secrets_and_the_shells_own(project):
    setup = light_tree(project.folder / "my apex") / "setup.py"
    names = {"WITH_OPS", "HF_TOKEN", "HOME", "CUDA_HOME", "MAX_JOBS", "MIRROR"}
    write(setup, setup.read_text() + "".join(f"os.getenv({name!r})\n" for name in names))
    init(project, "--env", "MIRROR=https://me:pw@a.invalid").succeeded()
    tables = tomllib.loads((project.folder / "third_party/apex/pyproject.toml").read_text())
    assert {key.get("env") for key in tables["tool"]["uv"]["cache-keys"]} & names == {"WITH_OPS"}


def test_the_package_of_release_d778bf9_is_still_read(tmp_path):
    folder = tmp_path / "third_party/apex"
    for file in Path(__file__).with_name("d778bf9").iterdir():
        write(folder / file.stem, file.read_text())
    pins = write(tmp_path / "requirements.txt", "torch==2.6.0\n")
    read = package.read(folder)
    assert (read.name, str(read.version)) == ("apex", "0.1")
    assert [*map(str, read.dependencies)] == ["torch", "packaging"]
    request = Request.parse(read.options)
    assert (request.arch, request.ext, request.env) == ("auto", ("cpp_ext", "cuda_ext"), ("FOO=1",))
    assert Path(request.source).resolve() == tmp_path / "vendor/apex"
    assert pins in read.torch_from and read.watches(pins)


def test_an_edited_tree_is_not_passed_off_as_its_commit(project, tmp_path):
    head = commit(tree := light_tree(tmp_path / "outside"))
    assert init(project, "a", "--source", tree).succeeded().json["settings"]["ref"] == head
    edit(tree / "setup.py", 'version="0.1"', 'version="0.2"')
    run = init(project, "b", "--source", tree).succeeded()
    assert "ref" not in run.json["settings"] and "No commit is pinned" in run.stderr


def test_a_tree_in_the_project_needs_no_git_and_is_watched_with_the_pins(project):
    commit(tree := light_tree(project.folder / "my apex"))
    write(project.folder / "requirements.txt", "-r pins/a.txt\napex @ git+https://a.invalid/apex")
    included = write(project.folder / "pins/a.txt", "numpy\n")
    base = write(project.folder / "requirements/base.txt", "torch==2.6.0\n")
    run = init(project).succeeded()
    assert "ref" not in run.json["settings"]
    assert "requirements.txt:2 names another apex" in run.stderr
    read = package.read(project.folder / "third_party/apex")
    names = ["uv.lock", "poetry.lock", "requirements.txt", "pyproject.toml", base]
    assert read.torch_from == tuple(project.folder / name for name in names)
    assert all(map(read.watches, (included, base, tree / "setup.py", tree / "csrc/amp_C.cpp")))
    assert not read.watches(tree / ".git/HEAD")


def test_a_workspaces_member_is_told_what_goes_into_the_root(project, tmp_path):
    light_tree(project.folder / "my apex")
    root = write(tmp_path / "pyproject.toml", '[tool.uv.workspace]\nmembers = ["pro*"]\n')
    write(project.folder / "pyproject.toml", '\N{BOM}[project]\ndependencies = ["torch==2.6.0"]')
    member, top = init(project).succeeded().json["installers"][:2]
    assert "match-runtime" not in member["lines"]
    assert (top["file"], top["lines"]) == ("../pyproject.toml", MATCH_RUNTIME.format(name="apex"))
    torch_from = package.read(project.folder / "third_party/apex").torch_from
    assert (torch_from[0], torch_from[-1]) == (tmp_path / "uv.lock", root)

    write(root, root.read_text() + 'exclude = ["./project"]')
    assert workspace_root(project.folder) == project.folder


def test_the_revision_is_chosen_for_the_torch_in_pyproject(tmp_path):
    write(tmp_path / "pyproject.toml", '[project]\ndependencies = ["torch==1.13.1"]')
    assert likely_target(Request(), _pin_files(tmp_path)).torch == "1.13.1+cu117"


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("pyproject.toml", "[project", "it is not TOML"),
        ("pyproject.toml", "project = 1", ""),
        ("../pyproject.toml", "[project", "it is not TOML"),
        ("../pyproject.toml", "tool.uv.workspace = 1", ""),
        ("uv.lock", "<<<<<<< HEAD", "it is not TOML"),
        ("poetry.lock", "package = [1]", ""),
        *(
            (name, None, "it is larger than 64 MiB")
            for name in ("requirements.txt", "more.txt", "pyproject.toml", "uv.lock")
        ),
    ],
)
def test_a_file_that_is_broken_or_huge_is_named(project, name, text, reason):
    write(project.folder / "requirements.txt", "-r more.txt")
    file = write(project.folder / name, text or "").resolve()
    if text is None:
        os.truncate(file, 2**31)
    cause = init(project).refused("settings-invalid", 2).json["error"]["cause"]
    assert cause.startswith(f"{file} cannot be read: {reason}")
    assert not (project.folder / "third_party").exists()


def test_another_packages_declaration_is_named_too(project):
    setup = "from torch.utils.cpp_extension import CUDAExtension\n"
    write(project.folder / "ops/setup.py", setup)
    write(project.folder / "requirements.txt", "torch==2.6.0\nMy_Ops>=1\napex\n")
    run = init(project, "--package", "my-ops", "--source", "ops").succeeded()
    assert "requirements.txt:2 names another my-ops" in run.stderr and ":3" not in run.stderr


def test_nothing_of_the_users_is_overwritten(project):
    light_tree(project.folder / "my apex")
    assert "--source" in init(project, "my apex").refused("init-occupied", 2).json["error"]["fix"]
    init(project).succeeded()
    edit(project.folder / "third_party/apex/apex-build.toml", "auto", "H100")
    before = files_in(project.folder)
    init(project).refused("init-occupied", 2)
    assert files_in(project.folder) == before


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        (
            {"url": "https://me:pw@a.invalid/t.git", "vcs_info": {"vcs": "git", "commit_id": "1f"}},
            "git+https://a.invalid/t.git@1f",
        ),
        (
            {"url": "ssh://git@a.invalid/t", "vcs_info": {"vcs": "git", "commit_id": "1f"}},
            "git+ssh://git@a.invalid/t@1f",
        ),
        ({"url": "https://a.invalid/t.whl", "archive_info": {}}, "https://a.invalid/t.whl"),
        ({"url": "file:///home/me/t", "dir_info": {}}, None),
        ({}, None),
    ],
)
def test_the_tool_comes_from_its_url_or_else_with_the_package(
    origin, requirement, tmp_path, monkeypatch
):
    write(tmp_path / "apex_build-7.dist-info/METADATA", "Name: apex-build\nVersion: 7\n")
    if origin:
        write(tmp_path / "apex_build-7.dist-info/direct_url.json", json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    files = tool_origin.tool_files()
    line = files["tool.txt"].decode().splitlines()[-1]
    if requirement:
        assert (line, len(files)) == (f"apex-build @ {requirement}", 1)
    else:
        names = zipfile.ZipFile(io.BytesIO(files[line.removeprefix("./")])).namelist()
        assert {"apex_build/patches/torch_six.py", "apex_build/resources/torch.toml"} < set(names)
