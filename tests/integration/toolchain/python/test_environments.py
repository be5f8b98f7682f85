import platform
import sys

import pytest

from apex_build.core import home
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Note
from apex_build.pipeline.options import Request
from apex_build.pipeline.resolve import managed_environment
from apex_build.toolchain.python import environments, torch_release
from apex_build.toolchain.python.interpreter import find_interpreter
from apex_build.toolchain.python.torch_release import own_python
from support.events import listen

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's x86_64 builds")


def add_torch(registry, version, build, **options):
    """Stands in for 3 GB: only version.py is read here."""
    files = {"torch/__init__.py": "", "torch/version.py": f"__version__ = '{build}'\n"}
    return registry.add_wheel("torch", version, files, metadata="Requires-Dist: dep\n", **options)


@pytest.fixture
def index(registry, monkeypatch):
    monkeypatch.setattr(environments, "_NEEDED_BYTES", 10**8)
    registry.add_wheel("numpy", "2.0", {"numpy.py": ""})
    registry.add_wheel("dep", "1.0", {"dep.py": ""})
    return registry


def environment(**options):
    return managed_environment(Request.parse(options))


def provide(offline=False, **options):
    return environment(**options).provide(offline=offline).executable


def failure(**options):
    with pytest.raises(ApexBuildError) as caught:
        provide(**options)
    assert not list(home.items(set(home.AREAS) - {"logs"}))
    return caught.value.finding


def test_the_default_torch_is_expected_as_the_real_one_is_probed(interpreter):
    python = interpreter.target.python
    default = environment(torch=str(torch_release.default_torch(python)), python=python)
    assert str(torch_release.default_torch("3.10")) == "2.14.1"
    assert default.predicted_target == interpreter.target


@pytest.mark.parametrize(
    ("options", "id"),
    [
        ({"torch": "latest"}, "torch-version-invalid"),
        ({"torch": "2"}, "torch-version-invalid"),
        ({"torch": "--index-url=x"}, "torch-version-invalid"),
        ({"torch": "2.6", "torch_index": "cu124"}, "torch-index-invalid"),
        ({"torch": "2.6", "python": "2.7"}, "python-unsupported"),
        ({"torch": "2.6", "python": "3.11.7"}, "python-unsupported"),
        ({"torch": "2.6", "python": "/absent/python"}, "python-missing"),
        ({"torch": "2.6", "offline": True}, "offline"),
    ],
)
def test_bad_input_asks_no_index(options, id, index, log):
    assert failure(**options).id == id
    assert index.requests == []


def test_makes_an_environment_once_from_pips_index(index, log):
    add_torch(index, "2.6.0", "2.6.0+cu124")
    add_torch(index, "2.6.0+cpu", "2.6.0+cpu")
    events = []
    listen(events.append)
    python = provide(torch="2.6")
    found = find_interpreter(str(python))
    assert (found.target.torch, set(found.packages)) == ("2.6.0+cu124", {"torch", "dep", "numpy"})
    assert isinstance(events[0], Note) and "GB" in events[0].text
    index.close()
    assert provide(torch="2.6.0+cu124", python=own_python(), offline=True) == python


def test_torch_comes_from_the_named_index_alone(index, log):
    add_torch(index, "2.6.0", "2.6.0+cu124")
    assert failure(torch="2.6.0", torch_index=f"{index.url}/site").id == "torch-unavailable"
    add_torch(index, "2.6.0+cu118", "2.6.0+cu118", index="site")
    python = provide(torch="2.6.0", torch_index=f"{index.url}/site")
    assert find_interpreter(str(python)).target.torch == "2.6.0+cu118"


def test_a_torch_that_was_not_released_for_this_python(index, log):
    add_torch(index, "1.4.0", "1.4.0", tag="cp36-cp36m-manylinux1_x86_64")
    index.add_wheel("numpy", "1.0", {"numpy.py": ""})
    finding = failure(torch="1.4.0")
    assert finding.id == "torch-unavailable" and "cp36m" in " ".join(finding.evidence)


def test_a_wrong_hash_is_refused(index, log):
    index.give_wrong_hash(add_torch(index, "2.6.0", "2.6.0+cu124"))
    assert failure(torch="2.6.0").id == "hash-mismatch"


def test_an_index_that_is_down(index, log):
    index.close()
    assert failure(torch="2.6.0").id == "no-network"


def test_a_python_that_does_not_exist(index, log):
    index.add_conda_package("python", "3.12.0", "")
    assert failure(torch="2.6.0", python="3.99").id == "python-missing"


def test_an_environment_whose_python_has_gone_is_made_again(index, log):
    add_torch(index, "2.6.0", "2.6.0+cu124")
    python = provide(torch="2.6.0", python=sys.executable)
    python.unlink()
    python.symlink_to("/absent/python")
    assert find_interpreter(str(provide(torch="2.6.0", python=sys.executable))).packages


def test_a_home_without_flock_gets_its_environment(index, monkeypatch, tmp_path):
    """uv must not be given a cache there. Only this process is told that flock fails."""

    def flock(*arguments):
        raise OSError(524, "Unknown error 524")

    add_torch(index, "2.6.0", "2.6.0+cu124")
    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(
        environments.process, "run", recording(environments.process.run, caches := [])
    )
    assert provide(torch="2.6.0").exists()
    assert caches and not any(cache.startswith(str(home.root())) for cache in caches)


def recording(run, caches):
    def recorded(command, env=None, **options):
        caches.extend(value for name, value in (env or {}).items() if name == "UV_CACHE_DIR")
        return run(command, env=env, **options)

    return recorded
