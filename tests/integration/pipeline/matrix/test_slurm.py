"""--executor slurm, on a real cluster of one node."""

import json
import signal
import subprocess
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import s3
from support.slurm import Node, slurm_cluster
from support.toolchains import downloads_home
from support.trees import light_tree

SLURM = ("--executor", "slurm", "--json")
PYTHON_ONLY = '[[include]]\nsource = "apex"\next = "none"\n'


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(declared=[Node("down", "gpu:h100:8")]) as running:
        yield running


@pytest.fixture
def user(user, cluster):
    user.variables.update(cluster.env)
    user.folder.mkdir()
    return user


def jobs(cluster, format="%i", states="all"):
    options = ("--noheader", "--array", f"--states={states}", f"--format={format}")
    return set(cluster.run("squeue", *options).stdout.splitlines())


def record_of(cell):
    with zipfile.ZipFile(cell["wheel"]) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("apex_build.json"))
        return json.loads(wheel.read(name))


def build_twice(user, cluster, file, *options):
    """The first run's cells, once the second has been seen to submit and compile nothing."""
    before = jobs(cluster)
    built = user.run("matrix", file, *SLURM, *options).succeeded().json["cells"]
    assert {cell["status"] for cell in built} == {"built"}
    after = jobs(cluster)
    assert len(after - before) == len(built)
    contents = [Path(cell["wheel"]).read_bytes() for cell in built]
    for cell in built:
        Path(cell["wheel"]).unlink()

    again = user.run("matrix", file, *SLURM, *options).succeeded().json["cells"]
    assert {(cell["status"], cell["compiled"]) for cell in again} == {("cached", 0)}
    assert [Path(cell["wheel"]).read_bytes() for cell in again] == contents
    assert jobs(cluster) <= after
    return built


@contextmanager
def waiting(user, cluster, file):
    """A run whose jobs are queued for a node that is down."""
    command = user.command("matrix", file, *SLURM, "--partition", "down")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=user.folder, env=user.env, **pipes) as run:
        try:
            while not jobs(cluster, states="pending"):
                assert run.poll() is None, run.stdout.read()
                time.sleep(0.2)
            yield run
        finally:
            run.kill()


@pytest.mark.compiles
def test_two_architectures_build_once(user, cluster, project, write):
    light_tree(project / "light")
    file = write("""
        [matrix]
        arch = ["8.0", "auto"]
        [defaults]
        source = "light"
        partition = "down"
    """)
    resources = ("--partition", "batch", "--time", "17", "--mem", "5G", "--jobs", "1")
    built = build_twice(user, cluster, file, *resources)
    assert [record_of(cell)["archs"] for cell in built] == [["8.0"], ["9.0"]]
    assert [cell["arch"] for cell in built] == ["8.0", "auto"]
    assert all(cell["compiled"] for cell in built)
    assert "batch 17:00 5G 1 COMPLETED" in jobs(cluster, "%P %l %m %c %T")


@pytest.mark.exhaustive
@pytest.mark.compiles
def test_two_pythons_by_two_architectures_build_once(user, cluster, project, write, request):
    user.home.mkdir()
    for area in ("environments", "toolchains"):
        kept = downloads_home(request.config) / area
        kept.mkdir(parents=True, exist_ok=True)
        (user.home / area).symlink_to(kept)
    light_tree(project / "light")
    file = write("""
        [matrix]
        python = ["3.11", "3.12"]
        torch = ["2.14.1"]
        arch = ["8.0", "9.0"]
        [defaults]
        source = "light"
    """)
    built = build_twice(user, cluster, file)
    assert [(r["target"]["abi"], *r["archs"]) for r in map(record_of, built)] == [
        (abi, arch) for abi in ("cp311", "cp312") for arch in ("8.0", "9.0")
    ]
    assert all(cell["compiled"] for cell in built)


def test_wheels_reach_a_cache_that_the_offline_jobs_cannot(user, cluster, write, program, tmp_path):
    (tmp_path / "server").mkdir()
    with s3.seaweedfs(program("weed", "seaweedfs"), tmp_path / "server") as endpoint:
        user.variables.update(s3.client_environment(endpoint))
        build_twice(user, cluster, write(PYTHON_ONLY), "--cache", f"s3://{s3.BUCKET}/apex")
    assert not list(user.home.rglob("*.whl"))


def test_a_jobs_own_error_is_reported(user, project, write):
    (project / "apex/apex/__init__.py").write_text("raise RuntimeError('broken on import')\n")
    run = user.run("matrix", write(PYTHON_ONLY), *SLURM)
    (cell,) = run.json["cells"]
    assert (run.status, cell["status"]) == (1, "failed")
    assert "broken on import" in cell["error"]["evidence"][0]


def test_ctrl_c_cancels_the_jobs(user, cluster, write):
    with waiting(user, cluster, write(PYTHON_ONLY)) as run:
        (job,) = jobs(cluster, "%j", states="pending")
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert f"{job} CANCELLED" in jobs(cluster, "%j %T")


def test_jobs_that_somebody_cancels_are_failed_cells(user, cluster, write):
    file = write(f'{PYTHON_ONLY}{PYTHON_ONLY}out = "elsewhere"')
    with waiting(user, cluster, file) as run:
        cluster.run("scancel", "--partition=down")
        cells = json.loads(run.communicate(timeout=150)[0])["cells"]
    assert run.returncode == 1
    assert [cell["error"]["id"] for cell in cells] == ["slurm-job-failed"] * 2
    assert all("CANCELLED" in cell["error"]["cause"] for cell in cells)


def test_what_slurm_refuses_is_said_before_any_download(user, write):
    run = user.run("matrix", write(PYTHON_ONLY), *SLURM, "--partition=nope")
    run.refused("slurm-refused", 2)
    assert run.json["error"]["evidence"]
    assert "Download" not in run.stderr


def test_more_memory_than_any_node_has(user, write):
    run = user.run("matrix", write(PYTHON_ONLY), *SLURM, "--mem=900G").refused("slurm-refused", 2)
    assert "Memory specification" in run.stderr


def test_without_a_cluster(user, write):
    run = user.run("matrix", write(PYTHON_ONLY), *SLURM, env={"SLURM_CONF": "absent.conf"})
    run.refused("slurm-missing", 3)
