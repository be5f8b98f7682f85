"""Lists this machine's GPUs through NVML, nvidia-smi or a Jetson's device tree."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apex_build.core import process
from apex_build.core.arch import Arch
from apex_build.toolchain.gpus.models import arch_of_device

# https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}
_SMI_SECONDS = 30  # without persistence mode, each GPU takes a second or two to wake
# On WSL it may not be on PATH, or be hidden by a Linux driver's, which does not work there.
_SMI_PROGRAMS = ("nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi")
# A Jetson's UUID has no prefix, or is missing.
_SMI_ROW = r"(GPU-[\w-]+|[0-9a-f-]{36}|\[?N/A\]?), *([^,]+?)(?:, *(?:(\d+\.\d)|[^,]*))?"
_VERSION = r"\d+(?:\.\d+)*"
_DEVICE_TREE = Path("/proc/device-tree/compatible")
_UNNAMED = "unnamed GPU"


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: Arch


@dataclass(frozen=True)
class Device:
    """A GPU as the driver lists it. An old driver may not tell its architecture."""

    uuid: str
    name: str
    arch: Arch | None
    mig: bool = False


def visible_gpus() -> tuple[Gpu, ...]:
    """Return the GPUs that a CUDA program could use here and whose architecture is known."""
    return tuple(Gpu(device.name, device.arch) for device in visible_devices() if device.arch)


def visible_devices() -> list[Device]:
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is not None and selection.strip() in ("", "-1"):
        return []
    devices = _from_nvml()
    if not devices or any(device.name == _UNNAMED for device in devices):
        # An old nvidia-smi refuses the whole query if it includes compute_cap.
        listed = _from_smi("uuid,name,compute_cap") or _from_smi("uuid,name")
        devices = listed or devices or _from_device_tree()
    return devices if selection is None else _select(devices, selection)


def driver_version() -> str | None:
    version = _ask_nvml_system("nvmlSystemGetDriverVersion")
    if version and re.fullmatch(_VERSION, version):
        return str(version)
    return next((row[0] for row in _ask_smi("driver_version", _VERSION)), None)


def driver_cuda() -> str | None:
    """Return the newest CUDA that the driver supports. libcuda tells, so cuda-compat counts."""
    number = _ask_nvml_system("nvmlSystemGetCudaDriverVersion_v2")
    return f"{number // 1000}.{number % 1000 // 10}" if number else None


def newer_driver_needed(driver: str | None, cuda: str | None) -> int | None:
    """Return the minimum driver version for this CUDA if `driver` is below it."""
    needed = _OLDEST_DRIVER.get((cuda or "").partition(".")[0])
    return needed if needed and driver and int(driver.partition(".")[0]) < needed else None


def _select(devices: list[Device], selection: str) -> list[Device]:
    """Apply CUDA_VISIBLE_DEVICES, which CUDA reads up to the first entry that names no GPU."""
    chosen: set[Device] = set()
    for entry in selection.split(","):
        candidates = _candidates(devices, entry.strip())
        if not candidates:
            break
        chosen.update(candidates)
    return [device for device in devices if device in chosen]


def _candidates(devices: list[Device], entry: str) -> list[Device]:
    """Return every device that one entry of CUDA_VISIBLE_DEVICES may mean."""
    if entry.startswith(("GPU-", "MIG-GPU-")):
        prefix = entry.removeprefix("MIG-").partition("/")[0].lower()
        matches = [device for device in devices if device.uuid.lower().startswith(prefix)]
        return matches if len(matches) == 1 else []
    if entry.startswith("MIG-"):
        return [device for device in devices if device.mig] or devices
    index = re.match(r"\+?\d{1,6}", entry)  # CUDA takes "1gpu" for 1
    if not index or int(index[0]) >= len(devices):
        return []
    return [devices[int(index[0])]] if _order_is_known(devices) else devices


def _order_is_known(devices: list[Device]) -> bool:
    """Tell whether an index is unambiguous. The driver counts by PCI bus, CUDA by speed."""
    alike = len({device.arch for device in devices}) == 1
    return alike or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"


def _from_nvml() -> list[Device]:
    import pynvml

    devices = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            for index in range(pynvml.nvmlDeviceGetCount()):
                # A GPU that a container or a job may not use is counted, but cannot be opened.
                with suppress(pynvml.NVMLError):
                    devices.append(_nvml_device(index))
        finally:
            pynvml.nvmlShutdown()
    return devices


def _nvml_device(index: int) -> Device:
    import pynvml

    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    name = _ask_nvml(pynvml.nvmlDeviceGetName, handle) or _UNNAMED
    major, minor = _ask_nvml(pynvml.nvmlDeviceGetCudaComputeCapability, handle) or (0, 0)
    arch = Arch(major, minor) if major > 0 else arch_of_device(name)
    mig, _ = _ask_nvml(pynvml.nvmlDeviceGetMigMode, handle) or (None, None)
    uuid = _ask_nvml(pynvml.nvmlDeviceGetUUID, handle) or str(index)
    return Device(uuid, name, arch, mig == pynvml.NVML_DEVICE_MIG_ENABLE)


def _ask_nvml_system(function: str) -> Any:
    import pynvml

    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            return _ask_nvml(getattr(pynvml, function))
        finally:
            pynvml.nvmlShutdown()
    return None


def _ask_nvml(function: Callable[..., Any], *arguments: object) -> Any:
    """Return NVML's answer, or None: old drivers lack functions, and WSL's 555 garbles text."""
    import pynvml

    with suppress(pynvml.NVMLError, UnicodeDecodeError):
        return function(*arguments)
    return None


def _from_smi(fields: str) -> list[Device]:
    rows = (row.groups() for row in _ask_smi(fields, _SMI_ROW))
    return [
        Device(uuid, name, Arch.parse(capability) if capability else arch_of_device(name))
        for uuid, name, capability in rows
    ]


def _ask_smi(fields: str, row: str) -> list[re.Match[str]]:
    """Return the lines that match `row`, whatever the status: one faulty GPU makes it fail."""
    for program in _SMI_PROGRAMS:
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        lines = process.run(command, timeout=_SMI_SECONDS).output.splitlines()
        if rows := [match for line in lines if (match := re.fullmatch(row, line.strip()))]:
            return rows
    return []


def _from_device_tree() -> list[Device]:
    """Identify a Jetson by its chip. Before JetPack 6 it has neither NVML nor nvidia-smi."""
    with suppress(OSError):
        if chip := re.search(r"nvidia,(tegra\d+)", _DEVICE_TREE.read_text("latin-1")):
            return [Device("", chip[1], arch_of_device(chip[1]))]
    return []
