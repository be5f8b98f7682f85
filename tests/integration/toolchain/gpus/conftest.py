import pynvml
import pytest

from support.gpus import AMBIENT, fake_smi, no_slurm


@pytest.fixture
def setenv(monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture(autouse=True)
def machine_without_gpus(monkeypatch, setenv, tmp_path):
    """Whatever the machine that runs the tests really has."""

    def no_library():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", no_library)
    for name in AMBIENT:
        monkeypatch.delenv(name, raising=False)
    setenv({**fake_smi(tmp_path, []), **no_slurm(tmp_path)})


@pytest.fixture
def events():
    return []
