"""A build, and the hits that follow it."""

import json
import re
import zipfile

import pytest

from apex_build.core.record import RECORD_NAME
from apex_build.core.version import __version__
from support.builds import files_in, real_target
from support.gpus import A100, H100, fake_gpus
from support.runs import User
from support.toolchains import script, with_mounts, write
from support.trees import edit


def member(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(n for n in archive.namelist() if n.endswith(ending))).decode()


def test_a_build_reports_what_it_made(compiled):
    answer, checks = compiled.run.json, compiled.run.checks
    assert (answer["schema"], answer["cache"], answer["engine"]) == (1, "miss", "fast")
    assert (answer["arch"], answer["arch_source"]) == (["9.0"], "option")
    assert answer["ext"] == ["cpp_ext", "cuda_ext"]
    assert answer["compiled"] > 0
    assert "gencode-flags" in [p["rule"] for p in answer["patches"] if p["status"] == "applied"]
    assert checks.pop("numerics") == "skipped"
    assert checks == dict.fromkeys(["complete", "imports", "device code", "platform"], "passed")


def test_the_users_tree_is_left_alone(compiled, tree):
    assert files_in(compiled.tree) == files_in(tree)


def test_the_wheel_says_what_it_is_for(compiled):
    wheel, target = compiled.run.wheel, real_target().target
    series = target.torch_series
    assert re.match(rf"apex-0\.1\+s\w{{8}}\.cu\d+\.torch{series}\.sm90\.h\w{{12}}-", wheel.name)
    assert f"Requires-Dist: torch=={series}.*\n" in member(wheel, "/METADATA")
    assert member(wheel, "licenses/LICENSE") == (compiled.tree / "LICENSE").read_text()
    record = member(wheel, RECORD_NAME)
    assert json.loads(record)["target"]["torch"] == target.torch
    assert json.loads(record)["tool_version"] == __version__
    assert str(compiled.user.folder.parent) not in record


def test_a_hit_runs_no_tool_and_loads_nothing_heavy(compiled, tree, tmp_path):
    for tool in ("git", "nvcc", "gcc", "c++", "ninja"):  # a script as g++ would be a wrapper
        script(tmp_path / "bin" / tool, f"echo {tool} >> {tmp_path}/ran")
    env = {"PATH": tmp_path / "bin", "PYTHONPROFILEIMPORTTIME": 1}
    run = compiled.visitor(tmp_path / "user").build(tree, "--arch", "sm_90", env=env).succeeded()
    assert (run.json["cache"], run.json["compiled"]) == ("hit", 0)
    assert run.wheel.read_bytes() == compiled.run.wheel.read_bytes()
    assert all("recorded at build time" in check["detail"] for check in run.json["checks"])
    assert not (tmp_path / "ran").exists()
    loaded = set(re.findall(r"(?m)^import time:.*\| +(\w+)", run.stderr))
    assert "apex_build" in loaded
    assert not loaded & {"libcst", "rich", "torch", "elftools", "fsspec"}


def test_stdout_is_the_wheels_path_alone(python_only, tree, tmp_path):
    user = python_only.visitor(tmp_path / "user")
    run = user.run("--source", tree, "--ext", "none", "-q", "--out", "new/folder").succeeded()
    assert run.stdout == f"{user.folder / 'new/folder' / python_only.run.wheel.name}\n"
    assert run.stderr == ""


def test_rebuild_makes_the_same_wheel_again(python_only, tree, tmp_path):
    run = python_only.visitor(tmp_path / "user").build(tree, "--ext", "none", "--rebuild")
    assert run.succeeded().json["cache"] == "miss"
    assert run.wheel.read_bytes() == python_only.run.wheel.read_bytes()


def test_cache_only_serves_a_node_with_no_tools_or_network(compiled, tree, user, tmp_path):
    env = {**fake_gpus(tmp_path, [H100]), "PATH": tmp_path / "nothing"}
    run = user.build(
        *(tree, "--cache-only", "--cache", compiled.user.home / "wheels"),
        env=env,
        wrap=lambda command: with_mounts([], command, network=False),
    )
    assert (run.succeeded().json["cache"], run.json["arch_source"]) == ("hit", "gpus")


def test_a_miss_under_cache_only_names_the_difference(compiled, tree, tmp_path):
    user = compiled.visitor(tmp_path / "user")
    run = user.build(tree, "--arch", "auto", "--cache-only", env=fake_gpus(tmp_path, [A100]))
    assert compiled.run.wheel.name in run.refused("cache-miss", 3).stderr
    assert "8.0" in run.json["error"]["evidence"][1]


@pytest.mark.parametrize(
    "options", [("--engine", "reference"), ("--ext", "xentropy"), ("--arch", "9.0+PTX")]
)
def test_another_request_is_a_miss(compiled, tree, tmp_path, options):
    user = compiled.visitor(tmp_path / "user")
    user.build(tree, "--arch", "9.0", *options, "--cache-only").refused("cache-miss", 3)


def test_an_edit_is_a_miss(compiled, tree, tmp_path):
    edit(tree / "csrc/multi_tensor_adam.cu", "return 2", "return 5")
    user = compiled.visitor(tmp_path / "user")
    user.build(tree, "--arch", "9.0", "--cache-only").refused("cache-miss", 3)


def test_a_dry_run_plans_for_all_gpus_and_keeps_only_the_toolkits_trial(user, tree, tmp_path):
    env = fake_gpus(tmp_path, [A100, H100, A100])
    run = user.build(tree, "--arch", "auto", "--dry-run", "--jobs", 3, env=env).succeeded()
    assert (run.json["arch"], run.json["arch_source"]) == (["8.0", "9.0"], "gpus")
    assert (run.json["wheel"], run.json["cache"]) == (None, "miss")
    assert {"TORCH_CUDA_ARCH_LIST: 8.0;9.0", "jobs: 3, from --jobs"} <= set(run.json["plan"])
    assert not [path for path in files_in(user.folder) if "/trial-" not in path.as_posix()]


def test_a_build_that_the_driver_could_not_run_is_refused(user, tree, tmp_path):
    env = fake_gpus(tmp_path, [H100], "535.104.05")
    run = user.build(tree, "--arch", "auto", env=env).refused("driver-too-old", 3)
    assert "supports only CUDA 12.2" in run.stderr
    user.build(tree, "--arch", "9.0", "--dry-run", env=env).succeeded()


def test_without_a_gpu_it_says_what_it_chose(user, tree, tmp_path):
    run = user.build(tree, "--arch", "auto", "--dry-run", env=fake_gpus(tmp_path, [])).succeeded()
    assert run.json["arch_source"] == "all"
    assert {"8.0", "9.0"} <= set(run.json["arch"])
    assert "--arch narrows" in run.stderr


def test_a_dry_run_names_the_wheel_that_would_be_served(compiled, tree, tmp_path):
    user = compiled.visitor(tmp_path / "user")
    run = user.run("--source", tree, "--arch", "H100", "--dry-run").succeeded()
    assert f"cache: hit, {compiled.run.wheel.name}" in run.stdout
    assert not (user.folder / "dist").exists()


def test_arch_auto_builds_for_the_visible_gpu(compiled, tree, tmp_path):
    env = fake_gpus(tmp_path, [H100, A100])
    env |= {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    run = compiled.visitor(tmp_path / "user").build(tree, "--arch", "auto", "--jobs", 1, env=env)
    assert (run.succeeded().json["cache"], run.json["arch"]) == ("miss", ["8.0"])
    assert "2 modules hold sm_80" in run.stderr
    assert run.checks["numerics"] == "skipped"


def test_a_wheel_that_fails_a_check_is_explained_and_not_kept(user, tree):
    foreign = "namespace c10 { int gone(); }\nint use() { return c10::gone(); }\n"
    edit(tree / "csrc/flatten.cpp", "#define JOIN", f"{foreign}#define JOIN")
    run = user.build(tree, "--ext", "cpp_ext", "--jobs", 1).refused("verification-failed", 1)
    assert "--engine reference" in run.json["error"]["fix"]
    assert "undefined symbol" in run.stderr
    assert not list(user.folder.rglob("*.whl"))


@pytest.mark.exhaustive
def test_the_rules_run_once_for_a_tree_on_machines_that_share_a_cache(tree, tmp_path):
    def build(name):
        user = User(tmp_path / name, {"PYTHONPROFILEIMPORTTIME": 1})
        run = user.build(tree, "--ext", "none", "--rebuild", "--cache", tmp_path / "shared")
        return run.succeeded()

    first, second = build("first"), build("second")
    assert ("libcst" in first.stderr, "libcst" in second.stderr) == (True, False)
    assert second.wheel.read_bytes() == first.wheel.read_bytes()
    assert second.json["patches"] == first.json["patches"]

    write(tree / "apex/old.py", "from torch._six import inf  # \u00e9\n")
    edited = member(build("third").wheel, "apex/old.py")
    assert "torch._six" not in edited
    assert "\u00e9" in edited
