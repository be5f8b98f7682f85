"""The arguments of `apex-build matrix`."""

import json

import pytest

from apex_build.cli import main


@pytest.mark.parametrize(
    ("flag", "good", "bad"),
    [
        (
            "--time",
            "0 90 90:30 2:00:00 1-12 1-12:30 1-12:30:15 UNLIMITED",
            "banana 90m 1.5 1:2:3:4",
        ),
        ("--mem", "0 4096 16G 16gb 1T", "lots 1.5G G -4G"),
    ],
)
def test_time_and_memory_are_checked_without_a_cluster(capsys, flag, good, bad):
    def error(value):
        main(
            ["matrix", "absent.toml", "--executor=slurm", "--dry-run", "--json", f"{flag}={value}"]
        )
        return json.loads(capsys.readouterr().out)["error"]["id"]

    assert set(map(error, good.split())) == {"matrix-invalid"}
    assert set(map(error, bad.split())) == {"usage"}


@pytest.mark.parametrize(
    ("command", "own"), [("build", "--shards"), ("matrix absent.toml", "--partition")]
)
def test_the_flags_of_slurm_jobs_need_that_executor(capsys, command, own):
    for flag in (own, "--time", "--mem"):
        assert main([*command.split(), "--dry-run", flag, "2"]) == 2
        assert f"{own}, --time and --mem are for Slurm jobs." in capsys.readouterr().err
