"""Drivers that answer oddly. NVML is played by functions, and nvidia-smi by a script."""

import pynvml
import pytest

from apex_build.toolchain.gpus import devices, driver_cuda, driver_version, visible_gpus
from support.gpus import RTX4090, fake_smi, uuid_of
from support.toolchains import script, write

GARBLED = UnicodeDecodeError("utf-8", b"\xf8", 0, 1, "invalid start byte")
MISSING = pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


@pytest.fixture
def nvml(monkeypatch):
    def answering(answer):
        def function(*_):
            if isinstance(answer, Exception):
                raise answer
            return answer

        return function

    def install(**odd):
        usual = {
            **dict.fromkeys(("Init", "Shutdown", "DeviceGetHandleByIndex")),
            "SystemGetDriverVersion": "555.85",
            "SystemGetCudaDriverVersion_v2": 12050,
            "DeviceGetCount": 1,
            "DeviceGetName": RTX4090.name,
            "DeviceGetUUID": uuid_of(0),
            "DeviceGetCudaComputeCapability": (8, 9),
            "DeviceGetMigMode": MISSING,
        }
        for name, answer in (usual | odd).items():
            monkeypatch.setattr(pynvml, f"nvml{name}", answering(answer))

    return install


def seen():
    return [f"{gpu.name} {gpu.arch}" for gpu in visible_gpus()]


@pytest.mark.parametrize("failure", [GARBLED, MISSING])
@pytest.mark.parametrize("call", ["DeviceGetUUID", "DeviceGetCudaComputeCapability"])
def test_one_bad_answer_does_not_hide_the_gpu(nvml, call, failure):
    nvml(**{call: failure})
    assert seen() == [f"{RTX4090.name} 8.9"]


def test_garbled_text_is_asked_of_nvidia_smi(nvml, setenv, tmp_path):
    nvml(DeviceGetName=GARBLED, SystemGetDriverVersion=GARBLED)
    assert (seen(), driver_version()) == (["unnamed GPU 8.9"], None)
    setenv(fake_smi(tmp_path, [RTX4090], "555.99"))
    assert (seen(), driver_version()) == ([f"{RTX4090.name} 8.9"], "555.99")


def test_a_driver_version_that_is_no_number(nvml):
    nvml(SystemGetDriverVersion="N/A")
    assert driver_version() is None


@pytest.mark.parametrize(("answer", "cuda"), [(12050, "12.5"), (13000, "13.0"), (MISSING, None)])
def test_the_newest_cuda_that_the_driver_supports(nvml, answer, cuda):
    nvml(SystemGetCudaDriverVersion_v2=answer)
    assert driver_cuda() == cuda


@pytest.mark.parametrize("uuid", ["[N/A]", uuid_of(0).removeprefix("GPU-")])
def test_a_jetsons_row_from_an_nvidia_smi_that_is_not_on_path(monkeypatch, tmp_path, uuid):
    smi = script(tmp_path / "lib/nvidia-smi", f"echo '{uuid}, Orin (nvgpu), [N/A]'")
    monkeypatch.setattr(devices, "_SMI_PROGRAMS", ("nvidia-smi", smi))
    assert seen() == ["Orin (nvgpu) 8.7"]


def test_a_jetson_without_nvml(monkeypatch, tmp_path):
    tree = write(tmp_path / "compatible", "nvidia,p2972-0000\0nvidia,tegra194\0")
    monkeypatch.setattr(devices, "_DEVICE_TREE", tree)
    assert seen() == ["tegra194 7.2"]
