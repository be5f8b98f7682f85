"""--executor slurm, with environments that have to be downloaded."""

import pytest

from support.slurm import slurm_cluster
from support.slurm_matrix import build_twice, record_of
from support.toolchains import downloads_home
from support.trees import light_tree


@pytest.fixture
def cluster():
    with slurm_cluster() as running:
        yield running


def test_two_pythons_by_two_architectures_build_once(user, cluster, tmp_path, request):
    user.variables.update(cluster.env)
    user.home.mkdir(parents=True)
    for area in ("environments", "toolchains"):
        kept = downloads_home(request.config) / area
        kept.mkdir(parents=True, exist_ok=True)
        (user.home / area).symlink_to(kept)
    light_tree(tmp_path / "light")
    file = tmp_path / "matrix.toml"
    file.write_text("""
        [matrix]
        python = ["3.11", "3.12"]
        torch = ["2.16.0"]
        arch = ["8.0", "9.0"]
        [defaults]
        source = "light"
    """)
    built = build_twice(user, cluster, file)
    assert [(r["target"]["abi"], *r["archs"]) for r in map(record_of, built)] == [
        (abi, arch) for abi in ("cp311", "cp312") for arch in ("8.0", "9.0")
    ]
    logs = "".join(log.read_text() for log in (user.home / "logs").glob("*.log"))
    assert logs.count("\ncicc of ") == 4  # two kernel files, for two architectures
