"""Runs a matrix on a test cluster."""

import json
import zipfile
from pathlib import Path

SLURM = ("--executor", "slurm", "--json")


def jobs(cluster, format="%i", states="all"):
    options = ("--noheader", "--array", f"--states={states}", f"--format={format}")
    return set(cluster.run("squeue", *options).stdout.splitlines())


def record_of(cell):
    with zipfile.ZipFile(cell["wheel"]) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("apex_build.json"))
        return json.loads(wheel.read(name))


def build_twice(user, cluster, file, *options):
    """Return the first run's cells, and assert that a second run submits and compiles nothing."""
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
