"""--executor slurm, on a real cluster of one node."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from support import s3
from support.slurm import Node, slurm_cluster
from support.slurm_matrix import SLURM, build_twice, jobs, record_of
from support.trees import light_tree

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


@pytest.mark.exhaustive
def test_two_architectures_build_once(user, cluster, project, write):
    light_tree(project / "light")
    file = write("""
        [matrix]
        arch = ["8.0", "auto"]
        [defaults]
        source = "light"
        ext = "xentropy"
        partition = "down"
    """)
    resources = ("--partition", "batch", "--time", "17", "--mem", "5G", "--jobs", "1")
    built = build_twice(user, cluster, file, *resources)
    assert [record_of(cell)["archs"] for cell in built] == [["8.0"], ["9.0"]]
    assert [cell["arch"] for cell in built] == ["8.0", "auto"]
    assert all(cell["compiled"] for cell in built)
    assert "batch 17:00 5G 1 COMPLETED" in jobs(cluster, "%P %l %m %c %T")


@pytest.mark.exhaustive
def test_wheels_reach_a_cache_that_the_offline_jobs_cannot(user, cluster, write, program, tmp_path):
    (tmp_path / "server").mkdir()
    with s3.seaweedfs(program("weed", "seaweedfs"), tmp_path / "server") as endpoint:
        user.variables.update(s3.client_environment(endpoint))
        cache = ("--cache", f"s3://{s3.BUCKET}/apex")
        (cell, *_) = build_twice(user, cluster, write(PYTHON_ONLY), *cache)
        listed = user.run("cache", "list", "--json", *cache).succeeded()
    assert os.path.basename(cell["wheel"]) in listed.stdout
    # The offline job could store it only in the user's own cache, where `cache` shows it.
    assert os.path.basename(cell["wheel"]) in user.run("cache", "list", "--json").stdout


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_a_build_in_three_shards_outlives_the_loss_of_one(user, cluster, tmp_path):
    tree, before = light_tree(tmp_path / "light"), jobs(cluster)
    options = ("--source", tree, "--arch", "8.0;9.0", "--jobs", 1, "--partition", "batch")
    command = user.command(*options, *SLURM, "--shards", 3, "--mem", "4G")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=user.folder, env=user.env, **pipes) as run:
        while not (running := jobs(cluster, states="running")):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.2)
        cluster.run("scancel", "--signal=KILL", "--full", min(running))
        output, said = run.communicate()
    assert run.returncode == 0, said
    assert said.count("is compiled.") == 2 and "The last job compiles what it has left" in said
    result = json.loads(output)
    assert record_of(result)["archs"] == ["8.0", "9.0"] and result["compiled"] > 0
    assert len(after := jobs(cluster)) - len(before) == 4
    assert user.run(*options, *SLURM, "--shards", 3).succeeded().json["cache"] == "hit"
    assert jobs(cluster) == after
