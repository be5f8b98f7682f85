"""--package and --env, on a package from an index of the test's own."""

import re
import shutil
import subprocess
import zipfile
from importlib.metadata import distributions

import pytest

from apex_build.core.tables import tomllib
from support.builds import Environment, files_in, with_objects_of
from support.runs import User
from support.toolchains import write
from support.trees import edit
from support.widget import publish, widget_tree

WIDGET = ("--package", "fine_widget", "--arch", "9.0", "--json")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The user who has built the newest of two versions, and that run."""
    folder = tmp_path_factory.mktemp("widget")
    trees = [widget_tree(folder / f"fine_widget-{version}", version) for version in ("1.1", "1.2")]
    user = User(folder / "user", publish(folder / "index", *trees))
    return user, user.run(*WIDGET).succeeded()


def test_it_has_kernels_for_the_architecture_and_the_metadata_of_its_own_build(first):
    run = first[1]
    assert (run.json["engine"], run.json["ref"]) == ("fast", "1.2")
    assert [*run.checks.values()] == [*["passed"] * 4, "skipped"]
    assert "1 module holds sm_90\n" in run.stderr
    (wheel,) = distributions(path=[str(run.wheel)])
    assert (wheel.name, wheel.version.partition("+")[0]) == ("Fine.Widget", "1.2")
    own = ["torch", "packaging>=20", 'not-on-any-index; extra == "plots"']
    assert wheel.requires == ["torch==2.16.*", *own]
    assert [(each.name, each.value) for each in wheel.entry_points] == [("widget", "widget:main")]
    data = f"fine_widget-{wheel.version}.data/data/share/widget/notes.txt"
    assert {data, "widget/table.json"} <= set(zipfile.ZipFile(run.wheel).namelist())


@pytest.mark.exhaustive
def test_the_reference_engine_compiles_each_file_once_and_packs_the_same_files(first, tmp_path):
    def names(run):
        listed = zipfile.ZipFile(run.wheel).namelist()
        return {re.sub(r"\.h[0-9a-f]{12}", "", name) for name in listed}

    user = User(tmp_path, first[0].variables)
    run = user.run(*WIDGET, "--engine", "reference").succeeded()
    assert (run.json["compiled"], names(run)) == (3, names(first[1]))


@pytest.mark.exhaustive
def test_a_cached_version_needs_no_index_and_installs_with_its_command(first, tmp_path):
    user, run = first
    python, no_index = Environment.make(tmp_path / "env").python, {"PIP_INDEX_URL": "file:///none"}
    options = ("--package", "Fine.Widget==1.2", "--python", python, "--install")
    again = user.run(*WIDGET[2:], *options, env=no_index).succeeded()
    assert (again.json["cache"], again.wheel) == ("hit", run.wheel)
    assert subprocess.check_output([python.with_name("widget")], text=True) == "7\n"
    assert user.run(*WIDGET, "--offline", env=no_index).json["cache"] == "hit"
    assert user.run("verify", run.wheel, "--json").succeeded().checks["imports"] == "passed"


@pytest.mark.exhaustive
def test_a_variable_reaches_setup_py_and_tells_wheels_apart(first, tmp_path):
    user = User(tmp_path / "user", first[0].variables)
    shutil.copytree(first[0].home, user.home)
    python = Environment.make(tmp_path / "env").python
    run = user.run(*WIDGET, "--env", "WIDGET_EXTRA=30", "--python", python, "--install")
    assert run.succeeded().json["cache"] == "miss"
    assert subprocess.check_output([python.with_name("widget")], text=True) == "37\n"
    assert user.run(*WIDGET).wheel.name == first[1].wheel.name
    listed = user.run("index", "site", "--json").succeeded().json["wheels"]
    assert len({wheel["index"] for wheel in listed}) == 2
    # The first release reads only the folders that have 36 digits.
    assert {len(path.parent.name) for path in user.home.glob("wheels/v1/*/*.whl")} == {42}


def test_a_setup_py_that_skips_its_kernels_is_a_failure(first):
    run = first[0].run(*WIDGET, "--env", "WIDGET_SKIP_CUDA=1").refused("no-kernels", 1)
    assert "csrc/kernel.cu" in run.stderr


@pytest.mark.exhaustive
def test_a_module_that_cannot_load_fails_although_its_package_lacks_a_requirement(first, tmp_path):
    tree, user = widget_tree(tmp_path / "tree"), with_objects_of(first[0], tmp_path / "user")
    write(tree / "widget/__init__.py", "import not_installed\n")
    assert "not 1 that need not_installed" in user.run(*WIDGET, "--source", tree).succeeded().stderr
    edit(tree / "csrc/binding.cpp", "value()", "absent()")
    run = user.run(*WIDGET, "--source", tree).refused("verification-failed", 1)
    assert "undefined symbol" in run.stderr


def test_what_the_index_lacks_or_has_changed_is_refused(first, tmp_path):
    first[0].run("--package", "fine-widget==3", "--json").refused("no-sdist", 3)
    index = tmp_path / "index"
    user = User(tmp_path / "user", publish(index, widget_tree(tmp_path / "fine_widget-1.2")))
    user.run(*WIDGET, "--offline").refused("offline", 3)
    write(index / "fine-widget/fine_widget-1.2.tar.gz", "other bytes")
    assert "hash does not match" in user.run(*WIDGET).stderr
    assert not [name for name in files_in(user.home) if name.suffix == ".gz"]


def test_init_pins_the_version_and_its_backend_gives_that_wheel(first, tmp_path):
    user = User(tmp_path, first[0].variables | {"APEX_BUILD_HOME": first[0].home})
    done = user.run("init", *WIDGET).succeeded().json
    assert done["settings"]["package"] == "fine-widget==1.2"
    assert 'fine-widget = { path = "third_party/fine-widget" }' in str(done["installers"])
    folder = tmp_path / "third_party/fine-widget"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert (project["version"], project["dependencies"]) == ("1.2", ["torch", "packaging>=20"])
    asking = ("--python", user.env["APEX_BUILD_PYTHON"], "--installer", "pip", "--public-version")
    name = user.run("backend", "wheel", folder, *asking, "--out", ".").succeeded().stdout.strip()
    data = "fine_widget-1.2.data/data/share/widget/notes.txt"
    assert data in zipfile.ZipFile(tmp_path / name).namelist()


@pytest.mark.exhaustive
def test_a_matrix_takes_packages_as_an_axis(first, tmp_path):
    text = '[matrix]\npackage = ["fine-widget==1.1", "fine-widget==1.2"]\narch = ["9.0"]\n'
    run = first[0].run("matrix", write(tmp_path / "matrix.toml", text), "--dry-run", "--json")
    assert [cell["status"] for cell in run.succeeded().json["cells"]] == ["pending", "cached"]
