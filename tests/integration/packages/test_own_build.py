"""A package's own build runs whole, but neither downloads its wheel nor changes the environment."""

import zipfile

import pytest

from support.builds import Environment, files_in
from support.odd_packages import answering, odd_tree
from support.toolchains import write

OPTIONS = ("--package", "odd", "--ext", "cpp_ext")


def test_no_pip_that_it_runs_reaches_the_users_environment(user, tmp_path):
    environment = Environment.make(tmp_path / "env")
    write(environment.site / "victim.py")
    write(environment.site / "victim-1.dist-info/METADATA", "Name: victim\nVersion: 1\n")
    write(
        environment.site / "victim-1.dist-info/RECORD", "victim.py,,\nvictim-1.dist-info/RECORD,,"
    )
    with zipfile.ZipFile(tmp_path / "helper-1-py3-none-any.whl", "w") as helper:
        helper.writestr("helper.py", "")
        helper.writestr(
            "helper-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: helper\nVersion: 1"
        )
        helper.writestr("helper-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        helper.writestr("helper-1.dist-info/RECORD", "")
    setup_py = f"""
    if "egg_info" in sys.argv:
        os.system("pip uninstall -y victim")
        subprocess.call([sys.executable, *"-I -m pip --isolated uninstall -y victim".split()])
        subprocess.call([{str(environment.python)!r}, "-m", "pip", "uninstall", "-y", "victim"])
        subprocess.check_call(["pip3", "install", "--no-index", {helper.filename!r}])
    else:
        import helper, victim
    odd()
    """
    before = files_in(environment.site)
    options = ("--source", odd_tree(tmp_path, setup_py), "--python", environment.python)
    user.run("download", *OPTIONS, *options).succeeded()
    after = files_in(environment.site)
    assert {path: after[path] for path in after if path.suffix != ".pyc"} == before


@pytest.mark.parametrize(
    "download",
    [
        'urllib.request.urlretrieve(ready.absolute().as_uri(), into + "/" + ready.name)',
        pytest.param('subprocess.check_call(["cp", ready, into])', marks=pytest.mark.exhaustive),
    ],
)
def test_a_bdist_wheel_that_only_downloads_is_replaced(user, tmp_path, download):
    setup_py = f"""
    import urllib.request
    from setuptools.command.bdist_wheel import bdist_wheel

    class Wheel(bdist_wheel):
        def run(self):
            ready, into = Path({str(tmp_path)!r}, "odd-1.0-py3-none-any.whl"), self.dist_dir
            {download}

    odd({{"bdist_wheel": Wheel}})
    """
    write(tmp_path / "odd-1.0-py3-none-any.whl", "not what was asked for")
    run = user.build(odd_tree(tmp_path, setup_py), *OPTIONS).succeeded()
    assert (run.json["compiled"], run.checks["imports"]) == (1, "passed")


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_a_build_ext_cannot_pass_over_a_failure(user, tmp_path, engine):
    setup_py = """
    class Build(BuildExtension):
        def build_extensions(self):
            try:
                super().build_extensions()
            except BaseException:
                self.extensions = []

    odd({"build_ext": Build})
    """
    tree = odd_tree(tmp_path, setup_py, {"csrc/a.cpp": answering("undeclared")})
    run = user.build(tree, *OPTIONS, "--engine", engine).refused("compile-failed", 1)
    assert "undeclared" in run.json["error"]["evidence"][0]
