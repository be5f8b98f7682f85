"""One build that is spread over machines, or stopped and taken up again."""

import re
import subprocess

import pytest

from support.builds import phases_run
from support.runs import User

ARCH = ("--arch", "9.0")


def test_shards_and_a_last_run_give_the_wheel_of_one_machine(compiled, tree, tmp_path):
    options = (*ARCH, "--cache", tmp_path / "shared")
    shards = [
        User(tmp_path / f"node{n}").build(tree, *options, "--jobs", 1, "--shard", f"{n}/2")
        for n in (1, 2)
    ]
    assert all(phases_run(run) and run.json["wheel"] is None for run in shards)
    last = User(tmp_path / "login", {"MAX_JOBS": "2"})
    planned = last.build(tree, *options, "--dry-run").succeeded()
    assert planned.json["plan"][-1].endswith("from earlier builds")
    run = last.build(tree, *options)
    assert sorted(phases_run(shards[0]) + phases_run(shards[1])) == phases_run(compiled.run)
    assert phases_run(run) == [] and run.wheel.read_bytes() == compiled.run.wheel.read_bytes()


@pytest.mark.exhaustive
def test_a_time_limit_loses_only_the_running_steps(user, tree, compiled):
    user.folder.mkdir(parents=True, exist_ok=True)
    command = user.command("--source", tree, *ARCH, "--jobs", 1)
    with subprocess.Popen(command, cwd=user.folder, env=user.env, stderr=subprocess.PIPE) as run:
        while not any("ptxas of" in log.read_text() for log in user.home.glob("logs/*.log")):
            assert run.poll() is None
        run.terminate()
        said = re.search(r"(\d+) of (\d+) steps are compiled and kept", run.stderr.read().decode())
    kept, total = map(int, said.groups())
    assert run.returncode == 130 and kept > 0 and total == len(phases_run(compiled.run))
    assert total - kept - 1 <= len(phases_run(user.build(tree, *ARCH, "--jobs", 1))) <= total - kept
