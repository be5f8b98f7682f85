"""`apex-build build WHAT...` and `install`, on projects, repositories and an index of our own."""

import os
import tarfile

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.packages.package import NothingToCompileError, WrongPackageError
from apex_build.pipeline import build as pipeline
from apex_build.pipeline.matrix.packages import build_all
from apex_build.pipeline.results import BuildResult
from support.builds import Environment, commit, git
from support.odd_packages import HEADER, answering, write_all
from support.runs import TARGET, sample_copy
from support.toolchains import write

PURE = {"setup.py": "setup(name='pure')"}


def extension(name, folder=".", requires=(), value=1):
    """Its name is one that only running setup.py tells, unless that starts with `plain`."""
    options = f"packages=None, ext_modules=[module('{name}_c')], install_requires={[*requires]}"
    setup_py = f"{HEADER}odd(name='{name}', {options})\n"
    files = {"setup.py": setup_py, "csrc/a.cpp": answering(value)}
    files |= {"setup.cfg": f"[metadata]\nname = {name}\n"} if name.startswith("plain") else {}
    return {f"{folder}/{path}": text for path, text in files.items()}


def repository(folder, files):
    commit(write_all(folder, files), "v1")
    return folder.as_uri()


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "APEX_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "index").as_uri())
    monkeypatch.setenv("APEX_BUILD_HOME", str(tmp_path / "home"))

    def publish(name, files, *, has_wheel=False):
        stem = f"{name.replace('-', '_')}-1.0"
        links = [f"{stem}.tar.gz", *[f"{stem}-py3-none-any.whl"] * has_wheel]
        page = write(tmp_path / f"index/{name}/index.html")
        page.write_text("".join(f"<a href='{link}'>{link}</a>" for link in links))
        with tarfile.open(page.with_name(links[0]), "w:gz") as tar:
            tar.add(write_all(tmp_path / stem, files), stem)

    return publish


@pytest.fixture
def builds(monkeypatch):
    """Stands in for the pipeline. A package named `plain-bad` fails, and `ops` is `real`."""
    requests = []

    def build(request):
        requests.append(request)
        if (name := request.package.name) == "plain-bad":
            raise ApexBuildError("cpu-torch", "It fails.", "Mend it.")
        if name == "plain-off":
            raise NothingToCompileError("package-unsupported", "Nothing.", "Use pip.")
        if name == "ops":
            raise WrongPackageError("Real", name)
        wheel = request.out_folder / f"{name.replace('-', '_')}-1-py3-none-any.whl"
        return BuildResult(wheel=wheel, ref=None, ext=(), python="", torch="")

    monkeypatch.setattr(pipeline, "build", build)
    return requests


def run(*words, files=(), flags=(), **values):
    return build_all([*map(str, words)], files, {"python": TARGET, "arch": "9.0", **values}, flags)


def rows(results):
    return [(r.cell.shown("package"), r.cell.place, r.status) for r in results[0]]


def test_a_project_is_searched(tmp_path, index, builds):
    index("plain-sdist", extension("plain-sdist"))
    index("plain-b", extension("plain-b"))  # a namesake of the project's own
    index("with-wheel", extension("with-wheel"), has_wheel=True)
    index("pure", PURE)
    url = repository(tmp_path / "far", extension("plain-far", "x/y") | PURE)
    required = (
        f"plain-b\npure\nwith-wheel>=1\nplain-sdist\ngit+{url}@v1#subdirectory=x/y\ngit+{url}"
    )
    files = {
        "requirements.txt": required,
        **extension("plain-a", "a", requires=["plain_b"]),
        **extension("plain-b", "deep/b"),
        **extension("plain-b", "deep/er/b"),
        **extension("plain-c", "examples/c"),
    }
    results = run(project := write_all(tmp_path / "project", files), install=True)
    assert rows(results) == [
        ("plain-far", "requirements.txt:5", "built"),
        ("plain-b", "deep/b", "built"),
        ("plain-a", "a", "built"),
        ("plain-sdist", "requirements.txt:4", "built"),
        ("plain-b", "deep/er/b", "skipped"),
        ("plain-c", "examples/c", "optional"),
    ]
    assert sorted(results[1]) == [f"git+{url}", "pure", "with-wheel>=1"]
    assert [(request.source, request.ref) for request in builds[:2]] == [
        (f"{url}#subdirectory=x/y", "v1"),
        (f"{project}#subdirectory=deep/b", None),
    ]
    assert all(request.install for request in builds)


def test_a_requirement_whose_kernels_are_off_is_left_for_pip(tmp_path, index, builds):
    index("plain-off", extension("plain-off"))
    files = {"requirements.txt": "plain-off", **extension("plain-c", "c")}
    results = run(project := write_all(tmp_path / "project", files))
    assert rows(results)[1:] == [("plain-off", "requirements.txt:1", "skipped")]
    assert results[1] == ["plain-off"]
    assert rows(run("plain-off", project / "c"))[0] == ("plain-off", "the command", "failed")


def test_a_failure_stops_only_what_needs_it(tmp_path, builds):
    files = extension("plain-a", "a", ["plain-bad"]) | extension("plain-bad", "b", ["plain-a"])
    project = write_all(tmp_path / "project", files | extension("plain-c", "c"))
    cells, _ = run(project, tmp_path / "absent", install=True)
    assert [(r.cell.shown("package"), r.status, r.error and r.error.id) for r in cells] == [
        ("plain-bad", "failed", "cpu-torch"),
        ("plain-a", "failed", "dependency-failed"),
        ("plain-c", "built", None),
        ("absent", "failed", "source-missing"),
    ]


def test_a_name_that_only_setup_py_knows_is_learnt_once(tmp_path, builds):
    folder = write_all(tmp_path / "ops", extension("real"))
    assert run(folder).wheel == run(folder).wheel
    assert [request.package.name for request in builds] == ["ops", "real", "real"]


def test_a_variable_for_apex_does_not_reach_another_package(builds):
    run("a==1", ref="25.04", ext="fmha", source="mirror", flags={"source"})
    (request,) = builds
    assert (request.package.versions, request.source) == ("==1", "mirror")
    assert request.ref is request.ext is None


@pytest.fixture
def with_submodules(tmp_path):
    files = {"environment.yml": "dependencies:\n- pip:\n  - sub/named\n"}
    url = repository(project := tmp_path / "project", files)
    for name, folder in {"named": ".", "other": "ops"}.items():
        inner = repository(tmp_path / name, extension(f"plain-{name}", folder))
        git(project, "-c", "protocol.file.allow=always", "submodule", "add", inner, f"sub/{name}")
    commit(project)
    git(tmp_path, "clone", url, "clone")
    return project


def test_submodules(with_submodules, tmp_path, builds):
    named = ("plain-named", "environment.yml:3", "built")
    assert rows(run(tmp_path / "clone", dry_run=True)) == [
        ("named", "environment.yml:3", "pending"),
        ("other", "sub/other", "optional"),
    ]
    assert not (tmp_path / "home/mirrors").exists()
    assert rows(run(tmp_path / "clone")) == [named, ("other", "sub/other", "optional")]
    assert (builds[0].source, len(builds[0].ref)) == ((tmp_path / "named").as_uri(), 40)
    for source in (with_submodules, f"git+{with_submodules.as_uri()}"):
        assert rows(run(source)) == [named, ("plain-other", "sub/other/ops", "built")]


def test_extras_choose_the_optional_ones(tmp_path, builds):
    url = repository(tmp_path / "far", extension("plain-far"))
    pyproject = f"project.optional-dependencies.fast = ['plain-far @ git+{url}']"
    project = write_all(tmp_path / "project", {"pyproject.toml": pyproject})
    assert rows(run(project)) == [("plain-far", "pyproject.toml:1", "optional")]
    assert rows(run(f"{project}[fast]")) == [("plain-far", "pyproject.toml:1", "built")]
    with pytest.raises(ApexBuildError, match=r"nothing in the extra \[slow\]"):
        run(f"{project}[slow]")


@pytest.mark.parametrize(
    ("files", "place", "status"),
    [
        ({"train.py": "import apex"}, "train.py:1", "built"),
        ({"requirements.txt": "apex==0.1"}, "requirements.txt:1", "built"),
        ({"a.py": "try:\n import apex\nexcept ImportError:\n pass"}, "a.py:2", "optional"),
    ],
)
def test_apex_is_nvidias_and_suits_the_project(files, place, status, tmp_path, index, builds):
    index("apex", extension("apex"))
    project = write_all(tmp_path / "project", files | extension("plain-a", "a"))
    results = run(project, source=tmp_path / "mirror", ext="fmha")
    assert rows(results) == [("plain-a", "a", "built"), ("apex", place, status)]
    assert [(r.source, r.ext, r.project) for r in builds] == [
        (f"{project}#subdirectory=a", None, ()),
        (str(tmp_path / "mirror"), ("fmha",), (project,)),
    ][: len(builds)]


def test_a_projects_own_copy_of_apex_is_taken(tmp_path, user):
    project = write_all(tmp_path / "project", {"train.py": "import apex"})
    sample_copy(project / "vendor/apex")
    done = user.run("build", project, "--ext", "none", "--json", "--offline").succeeded()
    (cell,) = done.json["cells"]
    assert (cell["package"], cell["found_in"], cell["status"]) == ("apex", "vendor/apex", "built")


def test_the_command_lists_a_requirements_file(tmp_path, user):
    write_all(user.folder, extension("plain-a", "a") | {"r.txt": "./a\nnumpy>=1\n./absent"})
    done = user.run("install", "-r", "r.txt", "--dry-run", "--arch", "9.0")
    table, tally, left = done.stdout.split("\n\n")[-3:]
    assert [line.split()[:3] for line in table.split("\n")[1:]] == [
        ["plain-a", "r.txt:1", "pending"],
        ["absent", "r.txt:3", "failed"],
    ]
    assert (done.status, tally, left) == (1, "1 pending, 1 failed", "Left for pip: 'numpy>=1'\n")


@pytest.mark.parametrize(
    ("words", "id", "status"),
    [
        (["pure"], "no-extensions", 3),
        (["./absent"], "source-missing", 2),
        (["pure#subdirectory=absent"], "source-missing", 2),
        (["pure#subdirectory=../.."], "source-missing", 2),
        (["a b"], "usage", 2),
        (["a.whl"], "usage", 2),
        (["a", "--package", "b"], "usage", 2),
        (["a", "b", "--ref", "v1"], "usage", 2),
        (["-r", "absent.txt"], "settings-invalid", 2),
    ],
)
def test_refusals(words, id, status, user):
    write_all(user.folder / "pure", PURE)
    user.run("build", *words, "--json", "--offline").refused(id, status)


@pytest.mark.exhaustive
def test_a_project_is_installed_and_then_is_a_hit(tmp_path, user):
    files = extension("first", "x/a", ["plain"], 3) | extension("plain", "x/b", value=4)
    project = write_all(tmp_path / "project", files)
    environment = Environment.make(tmp_path / "env")
    options = ("--ext", "cpp_ext", "--python", environment.python, "--json")
    cells = user.run("install", project, *options).succeeded().json["cells"]
    assert [(c["package"], c["status"]) for c in cells] == [("plain", "built"), ("first", "built")]
    assert environment.evaluate("import torch, first_c; print(first_c.answer())").stdout == "3"
    write(project / "train.py", "print()")
    again = user.run("build", project, *options).succeeded()
    assert [cell["status"] for cell in again.json["cells"]] == ["cached", "cached"]
    assert "setup.py" not in again.stderr
