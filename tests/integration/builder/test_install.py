"""`--install`, with real installers."""

import os
import shutil
import subprocess

import pytest
from uv import find_uv_bin

from support.builds import AWKWARD, Environment, commit, files_in, real_target
from support.installs import (
    ANSWER,
    Installer,
    distribution,
    kept,
    kill_and_check,
    old_apex,
)
from support.runs import TARGET
from support.toolchains import with_mounts, write
from support.trees import light_tree


@pytest.fixture
def environment(tmp_path):
    return Environment.make(tmp_path / AWKWARD)


@pytest.fixture
def install(compiled, tmp_path):
    return Installer(compiled, tmp_path, "--arch", "9.0")


@pytest.fixture
def install_python_only(python_only, tmp_path):
    return Installer(python_only, tmp_path, "--ext", "none")


def pyramid_apex(site):
    for name in ("apex/__init__.py", "apex/views.py", "apex/forms.py"):
        write(site / name)
    write(site / "apex-0.9.10.dev0.dist-info/RECORD", "apex/__init__.py,,\n")


def test_it_replaces_every_other_apex(install, environment, tmp_path):
    site, checkout = environment.site, tmp_path / "checkout"
    pyramid_apex(site)
    write(site / "apex-0.1-py3.6-linux-x86_64.egg/apex/__init__.py")
    write(site / "apex-0.1-py3.6.egg-info/top_level.txt", "apex\nsyncbn\n")
    stale = write(site / "syncbn.cpython-36m-x86_64-linux-gnu.so")
    own_work = write(checkout / "apex/__init__.py")
    write(site / "apex.egg-link", f"{checkout}\n.")
    listing = f"./apex-0.1-py3.6-linux-x86_64.egg\n{checkout}\n./other.egg\n"
    write(site / "easy-install.pth", listing)

    run = install(environment).succeeded()

    assert run.stderr.count("Removed ") == 4
    assert "Removed PyPI's unrelated apex 0.9.10.dev0" in run.stderr
    version = run.wheel.name.split("-")[1]
    assert {path.name for path in site.glob("apex[-.]*")} == {f"apex-{version}.dist-info"}
    assert not stale.exists() and not (site / "apex/views.py").exists()
    assert (site / "easy-install.pth").read_text() == "./other.egg\n"
    assert own_work.exists()
    imported = environment.evaluate(f"import apex; {ANSWER}")
    assert (imported.stdout, "was built for" in imported.stderr) == ("2", False)


def test_modules_that_no_package_lists_go_if_they_are_surely_apex(install_python_only, tmp_path):
    environment = Environment.make(tmp_path / "env", with_pip=False)
    site = environment.site
    write(site / "other-1.dist-info/RECORD", "fmhalib.so,,\nbnp.so,,\n")
    write(site / "apex-0.1-py3.6.egg-info/top_level.txt", "apex\nbnp\n")
    staying = {write(site / name) for name in ("fmhalib.so", "bnp.so", "syncbn.so", "amp_C_v2.so")}
    # The second time, the wheel is installed already.
    for name in ("amp_C.cpython-311-x86_64-linux-gnu.so", "fused_layer_norm_cuda.so"):
        write(site / name)
        run = install_python_only(environment)
        assert f"no package lists: {name}." in run.succeeded().stderr
        assert run.stderr.count("No package lists") == run.stderr.count("syncbn.so") == 1
        assert set(site.glob("*.so")) == staying


def test_an_environment_that_uv_made(install, tmp_path):
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", TARGET, tmp_path / AWKWARD], check=True)
    environment = Environment(tmp_path / AWKWARD).seeing_torch()
    install(environment).succeeded()
    assert next(environment.site.glob("apex-*/INSTALLER")).read_text().strip() == "uv"
    assert environment.evaluate(f"import torch; {ANSWER}").stdout == "2"


def test_many_ranks_install_once(install, environment):
    pyramid_apex(environment.site)
    user = install.user
    command = user.command("--source", install.tree, *install.options(environment))
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen(command, cwd=user.folder, env=user.env, **pipes) for _ in range(8)]
    said = "".join(rank.communicate()[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [0] * 8, said
    assert (said.count("Installed into"), said.count("already")) == (1, 7)
    assert environment.evaluate(f"import torch; {ANSWER}").stdout == "2"


def test_a_damaged_install_is_repaired(install, tmp_path):
    environment = Environment.make(tmp_path / "env", with_pip=False)
    install(environment).succeeded()
    module = next(environment.site.glob("amp_C*"))
    module.unlink()
    install(environment).succeeded()
    assert module.exists()


@pytest.mark.parametrize("setting", ["PIP_REQUIRE_HASHES", "PIP_TARGET"])
def test_when_pip_fails_or_installs_elsewhere_the_old_apex_stays(
    install_python_only, environment, setting
):
    pyramid_apex(environment.site)
    before = files_in(environment.site / "apex")
    install_python_only(environment, env={setting: "1"}).refused("install-failed", 1)
    assert files_in(environment.site / "apex") == before
    assert (environment.site / "apex-0.9.10.dev0.dist-info/RECORD").exists()


def test_an_environment_that_cannot_be_written(install_python_only, environment):
    mount = ["--bind", "-o", "ro", environment.site, environment.site]
    run = install_python_only(environment, wrap=lambda command: with_mounts([mount], command))
    assert "--target ~/apex-site" in run.refused("environment-unwritable", 3).stderr


def test_an_apex_that_hides_the_new_one_is_named(install_python_only, tmp_path):
    write(tmp_path / "first/apex/__init__.py")
    environment = Environment.make(tmp_path / "env", with_pip=False)
    path = os.pathsep.join(filter(None, [str(tmp_path / "first"), os.environ.get("PYTHONPATH")]))
    run = install_python_only(environment, env={"PYTHONPATH": path}).succeeded()
    assert f"({tmp_path / 'first/apex'}) comes earlier" in run.stderr


def test_the_wheel_notices_another_torch_in_one_line(compiled, tmp_path):
    other = Environment.with_torch(tmp_path / "env", "2.6.0+cu124")
    shutil.unpack_archive(compiled.run.wheel, other.site, "zip")
    first, second, *_ = other.evaluate("import apex").stderr.splitlines()
    assert f"built for torch {real_target().target.torch}, but torch 2.6.0+cu124" in first
    assert "Rebuild it: apex-build --source FOLDER --arch " in first
    assert first.endswith("--ext cpp_ext,cuda_ext --install")
    assert second.startswith("Traceback")


@pytest.mark.parametrize(("whom", "step"), [("tool", 12), ("both", 9), ("tool-but-not-pip", 9)])
def test_after_a_kill_the_next_run_finds_a_whole_apex(install_python_only, tmp_path, whom, step):
    assert kill_and_check(install_python_only, tmp_path, whom, step)


def test_a_checkout_is_refused_before_a_build_and_on_a_hit(install_python_only, user, environment):
    checkout = light_tree(environment.site / "apex")
    commit(checkout)
    before, options = files_in(checkout), install_python_only.options(environment)
    missed = user.build(checkout, *options).refused("install-over-checkout", 3)
    assert "--source" in missed.stderr and not (user.folder / "dist").exists()
    assert ".git" in install_python_only(environment).refused("install-over-checkout", 3).stderr
    assert files_in(checkout) == before


def test_a_module_of_another_distribution_is_refused_before_a_build(user, tree, environment):
    distribution(environment.site, "neox-1.dist-info", {"amp_C.so": ""})
    run = user.build(tree, "--arch", "9.0", "--install", "--python", environment.folder)
    assert "pip uninstall neox" in run.refused("install-conflict", 3).stderr
    assert "Compiling" not in run.stderr


def test_an_apex_from_a_container_image_is_replaced(install_python_only, environment, tmp_path):
    site, (upper, work) = environment.site, (tmp_path / "upper", tmp_path / "work")
    old_apex(site)
    lower = site.rename(tmp_path / "lower")
    for folder in (site, upper, work):
        folder.mkdir()
    layers = f"lowerdir={lower},upperdir={upper},workdir={work},redirect_dir=nofollow"
    mount = ["-t", "overlay", "-o", layers, "overlay", site]
    if subprocess.run(with_mounts([mount], ["true"]), capture_output=True).returncode:
        pytest.skip("overlayfs cannot be mounted here")
    install_python_only(environment, wrap=lambda cmd: with_mounts([mount], cmd)).succeeded()
    assert (upper / "apex/optimizers/__init__.py").exists() and not kept(upper)


def test_offline_a_missing_requirement_is_copied(user, tree, tmp_path):
    environment = Environment.make(tmp_path / "env", with_pip=False)
    for link in (environment.folder / "borrowed").glob("packaging*"):
        link.unlink()
    write(tree / "apex/versions.py", "import packaging\n")
    options = ("--ext", "none", "--offline", "--install", "--python", environment.folder)
    user.build(tree, *options).succeeded()
    assert environment.evaluate("import packaging.version").status == 0


def test_it_names_what_it_drops(install_python_only, environment):
    old_apex(environment.site)
    said = install_python_only(environment).succeeded().stderr
    assert "drops extensions: cuda_ext" in said and "--ext cuda_ext" in said


def test_it_names_what_would_undo_it(install_python_only, tmp_path):
    environment = Environment.make(tmp_path / "project/.venv", with_pip=False)
    lock = write(tmp_path / "project/uv.lock", "version = 1\n")
    requirements = write(install_python_only.user.folder / "requirements.txt", "torch\napex\n")

    said = install_python_only(environment).succeeded().stderr

    assert f"{lock} has no apex" in said and f"{requirements}:2 asks" in said
    assert "apex-build init" in said
