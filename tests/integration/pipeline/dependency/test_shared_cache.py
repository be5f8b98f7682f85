"""What the real uv and pip hand out again. The torches are made up, and nothing is compiled."""

import shutil

import pytest

from support.builds import Environment, commit
from support.gpus import A100, H100, fake_gpus
from support.made_up_torches import NEW, OLD, has_apex_for, team, uv_project  # noqa: F401
from support.projects import Clone
from support.toolchains import write
from support.trees import edit

# Runs in apex-build's environment. In place of kernels, a wheel gets their architectures' names.
NO_KERNELS = """
import dataclasses, zipfile
from apex_build.core.arch import arch_list
from apex_build.pipeline.dependency import hooks
from apex_build.toolchain.gpus import resolve_archs

def build(request, real=hooks.build):
    archs = resolve_archs(request.arch, partition=request.partition).archs
    result = real(dataclasses.replace(request, ext=()))
    with zipfile.ZipFile(result.wheel, "a") as wheel:
        wheel.writestr("apex/archs.txt", arch_list(archs) if archs else "all")
    return result

hooks.build = build
"""
PINNED = {"requirements.txt": "torch==2.6.90\n"}


@pytest.fixture(scope="module")
def project(team):
    files = {"no_kernels.py": NO_KERNELS, "no_kernels.pth": "import no_kernels\n"}
    wheel = team.registry.add_wheel("no-kernels", "1", files)

    def make(name, files, arch):
        clone = team.project(name, files, arch=arch)
        tool = clone.folder / "third_party/apex/tool.txt"
        write(tool, f"{tool.read_text()}{wheel}\n")
        return clone

    return make


def archs(clone):
    return next(clone.folder.glob(".venv/lib/*/site-packages/apex/archs.txt")).read_text()


def on(gpus, folder):
    return {name: value for name, value in fake_gpus(folder, gpus).items() if name != "PATH"}


@pytest.mark.parametrize(("arch", "expected"), [("auto", "all"), ("A100,H100", "8.0;9.0")])
def test_uvs_cache_serves_an_h100_after_an_a100(arch, expected, project, team, tmp_path):
    clone = project(f"pip-{len(arch)}", PINNED, arch)
    install = ("pip", "install", "--index", team.registry.index, "-r", "requirements.txt")
    for gpu in (A100, H100):
        clone.create_environment()
        run = clone.uv(*install, **on([gpu], tmp_path / gpu.capability)).succeeded()
        assert (archs(clone), "Built apex" in run.stderr) == (expected, gpu is A100)

    # A variable narrows one install, and not the next machine's.
    clone.uv(*install, APEX_BUILD_ARCH="8.0").succeeded()
    assert archs(clone) == "8.0"
    clone.create_environment()
    clone.uv(*install).succeeded()
    assert archs(clone) == expected


def test_pip_builds_for_each_machine_and_for_a_dockerfiles_list(project, tmp_path):
    clone = project("pip", PINNED, "auto")
    clone.create_environment()
    for variables, expected in (
        (on([A100], tmp_path / "a"), "8.0"),
        (on([H100], tmp_path / "h"), "9.0"),
        ({"APEX_BUILD_ARCH": "8.0;9.0"}, "8.0;9.0"),
    ):
        clone.pip("install", "-r", "requirements.txt", **variables).succeeded()
        assert archs(clone) == expected


def test_a_plain_uv_run_starts_no_build(project, team):
    clone = project("uv", {"pyproject.toml": uv_project(team)}, "auto")
    run = clone.uv("sync", APEX_BUILD_ARCH="9.0")
    assert run.status and "[setting-uncommitted]" in run.stderr and 'arch = "9.0"' in run.stderr
    assert "[setting-uncommitted]" in clone.uv("sync", APEX_BUILD_ENV="FOO=1").stderr

    edit(clone.folder / "third_party/apex/apex-build.toml", '"auto"', '"9.0"')
    clone.uv("sync", APEX_BUILD_ARCH="H100").succeeded()
    clone.uv("run", "python", "-V", APEX_BUILD_CACHE_ONLY=1).succeeded()
    assert archs(clone) == "9.0"
    ambient = {"TORCH_CUDA_ARCH_LIST": "8.0", "APEX_BUILD_TOOLCHAIN": "system"}
    assert "apex" not in clone.uv("run", "python", "-V", **ambient).succeeded().stderr


def test_uv_gets_no_wheel_that_a_variable_has_shaped_unknown_to_it(team):
    clone = team.project("uv-variable", {"pyproject.toml": uv_project(team)}, "--ext", "none")
    setup = clone.folder / "vendor/apex/setup.py"
    write(setup, f"import os\nos.getenv('SINCE_INIT')\n{setup.read_text()}")
    run = clone.uv("sync", SINCE_INIT="1")
    assert run.status and "setup.py reads SINCE_INIT, and uv would hand" in run.stderr
    clone.uv("sync").succeeded()


def test_uv_follows_a_sources_hidden_files_but_not_its_git_folder(team):
    files = {"pyproject.toml": uv_project(team), "vendor/apex/.config/flags": ""}
    clone = team.project("uv-hidden", files, "--ext", "none")
    commit(tree := clone.folder / "vendor/apex")
    clone.uv("sync").succeeded()
    for name in (".git/description", ".venv/x", ".flags", ".config/flags"):
        write(tree / name, "changed")
        assert ("Built apex" in clone.uv("sync").succeeded().stderr) == ("flags" in name)


def test_a_project_with_its_containers_torch_works_from_the_printed_lines(team, tmp_path):
    """As Megatron-LM, which also locks a torch that it never installs."""
    container = Environment.bare(tmp_path / "container")
    index = ("--index", team.registry.index)
    override = """[tool.uv]\noverride-dependencies = ["torch; sys_platform == 'never'"]\n"""
    pyproject = uv_project(team).replace("[[tool", f"{override}[[tool")

    def put_in_container(version):
        shutil.rmtree(container.site)
        install = ("pip", "install", "--no-config", "--python", container.python, *index)
        Clone(tmp_path, team).uv(*install, f"torch=={version.partition('+')[0]}").succeeded()

    put_in_container(OLD)
    files = {"pyproject.toml": pyproject}
    clone = team.project("uv-own", files, "--ext", "none", python=container.python)
    printed = '[tool.uv]\nno-build-isolation-package = ["apex"]  # beside any others\n'
    edit(clone.folder / "pyproject.toml", printed, "")
    clone.create_environment()
    write(Environment(clone.folder / ".venv").site / "system.pth", f"{container.site}\n")
    run = clone.uv("sync")
    assert run.status and 'no-build-isolation-package = ["apex"]' in run.stderr

    edit(clone.folder / "pyproject.toml", "[tool.uv]\n", printed)
    clone.uv("sync").succeeded()
    assert 'version = "2.7.90"' in (clone.folder / "uv.lock").read_text()
    assert has_apex_for(clone, OLD)
    assert "apex" not in clone.uv("run", "python", "-V").succeeded().stderr

    put_in_container(NEW)
    clone.uv("sync").succeeded()
    assert has_apex_for(clone, NEW)
