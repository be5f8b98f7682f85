"""What only conda's side has: several mirrors, and virtual packages."""

import subprocess
from pathlib import Path

import pytest

from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Note
from apex_build.toolchain.download import conda
from support.events import listen
from support.no_flock import without_flock
from support.toolchains import write


@pytest.fixture
def fetch(tmp_path, log):
    def run():
        options = {"offline": False, "log": log, "purpose": "demo"}
        conda.create_prefix(tmp_path / "prefix", ["demo"], **options)
        return (tmp_path / "prefix/share/demo").read_text()

    return run


def test_mirrors_are_tried_in_turn(registry, fetch):
    registry.add_conda_package("demo", "1.0", "hello")
    urls = [f"{registry.url}/gone/conda-forge", f"{registry.url}/conda-forge"]
    write(Path.home() / ".condarc", f"mirrored_channels:\n  conda-forge: {urls}")
    events = []
    listen(events.append)
    assert fetch() == "hello"
    [note] = [event.text for event in events if isinstance(event, Note)]
    assert urls[1] in note


@pytest.mark.parametrize("field", ["constrains", "depends"])
def test_the_driver_has_no_say(registry, fetch, monkeypatch, field):
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", "11.4")
    registry.add_conda_package("demo", "1.0", "hello", **{field: ["__cuda >=12"]})
    assert fetch() == "hello"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"depends": ["__glibc >=99"]}, "newer glibc"),
        ({"constrains": ["__glibc >=99"]}, "newer glibc"),
        ({"depends": ["absent", "__glibc >=2.17"]}, "cannot all be met"),
    ],
)
def test_an_unsolvable_request_names_what_is_at_fault(registry, fetch, fields, cause):
    registry.add_conda_package("demo", "1.0", "hello", **fields)
    with pytest.raises(ApexBuildError, match=cause):
        fetch()


def test_a_temporary_folder_without_flock_is_named(registry, fetch, monkeypatch):
    def run(command, **options):
        return real(without_flock(524, command), **options)

    real = subprocess.Popen
    registry.add_conda_package("demo", "1.0", "hello")
    monkeypatch.setattr(subprocess, "Popen", run)
    with pytest.raises(ApexBuildError, match="Set TMPDIR"):
        fetch()
