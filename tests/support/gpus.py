"""GPUs for a machine without any: a stand-in for the driver's library, and for nvidia-smi.

Each function returns environment variables for a child process:

    env = {**os.environ, **fake_gpus(tmp_path, [A100, H100])}
"""

import os
import shlex
import subprocess
from dataclasses import dataclass

from apex_build.toolchain.gpus import parse_arch_option, resolve_archs


@dataclass(frozen=True)
class FakeGpu:
    name: str
    capability: str
    mig: bool = False
    forbidden: bool = False  # counted, but kept from this process by a cgroup


V100 = FakeGpu("Tesla V100-SXM2-32GB", "7.0")
T4 = FakeGpu("Tesla T4", "7.5")
A100 = FakeGpu("NVIDIA A100-SXM4-80GB", "8.0")
RTX4090 = FakeGpu("NVIDIA GeForce RTX 4090", "8.9")
H100 = FakeGpu("NVIDIA H100 80GB HBM3", "9.0")

DRIVER = "580.65.06"
CUDA_OF_DRIVER = {"470": 11040, "535": 12020, "575": 12090, "580": 13000}
# Variables by which the machine that runs the tests would have a say.
AMBIENT = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "TORCH_CUDA_ARCH_LIST", "SLURM_CONF_SERVER")

NVML = """
#include <stdio.h>
enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, DRIVER_NOT_LOADED = 9 };
typedef struct { const char *uuid, *name; int major, minor, mig, forbidden; } Gpu;
static Gpu gpus[] = { GPUS {0} };
static int copy(char *to, unsigned size, const char *text) { snprintf(to, size, "%s", text); return SUCCESS; }

int nvmlInitWithFlags(unsigned flags) { return gpus[0].uuid ? SUCCESS : DRIVER_NOT_LOADED; }
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) { return "refused"; }
int nvmlSystemGetDriverVersion(char *to, unsigned size) { return copy(to, size, DRIVER); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = CUDA; return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = sizeof gpus / sizeof *gpus - 1; return SUCCESS; }
int nvmlDeviceGetName(Gpu *gpu, char *to, unsigned size) { return copy(to, size, gpu->name); }
int nvmlDeviceGetUUID(Gpu *gpu, char *to, unsigned size) { return copy(to, size, gpu->uuid); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    *gpu = gpus + index;
    return gpus[index].forbidden ? NO_PERMISSION : SUCCESS;
}
int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
    *major = gpu->major, *minor = gpu->minor;
    return SUCCESS;
}
int nvmlDeviceGetMigMode(Gpu *gpu, unsigned *current, unsigned *pending) {
    *current = *pending = gpu->mig;
    return gpu->major >= 8 ? SUCCESS : NOT_SUPPORTED;
}
"""  # noqa: E501


def uuid_of(index):
    return f"GPU-{index + 1:x}a2b3c4d-0000-4000-8000-0123456789ab"


def fake_gpus(folder, gpus, driver=DRIVER):
    """A machine with exactly these GPUs, which may be none, and no Slurm."""
    return {**fake_nvml(folder, gpus, driver), **fake_smi(folder, gpus, driver), **no_slurm(folder)}


def no_slurm(folder):
    return {"SLURM_CONF": str(folder / "no-slurm.conf")}


def fake_nvml(folder, gpus, driver=DRIVER):
    """The loader reads LD_LIBRARY_PATH once, so this works only for a child process."""
    rows = "".join(
        f'{{"{uuid_of(index)}", "{gpu.name}", {gpu.capability.replace(".", ", ")}, '
        f"{gpu.mig:d}, {gpu.forbidden:d}}},"
        for index, gpu in enumerate(gpus)
    )
    library = _made(folder / "fake-nvml") / "libnvidia-ml.so.1"
    macros = [f"-DGPUS={rows}", f'-DDRIVER="{driver}"', f"-DCUDA={CUDA_OF_DRIVER[driver[:3]]}"]
    command = ["gcc", "-shared", "-fPIC", *macros, "-xc", "-", "-o", library]
    subprocess.run(command, input=NVML, text=True, check=True)
    return _first_in("LD_LIBRARY_PATH", library.parent)


def fake_smi(folder, gpus, driver=DRIVER, *, knows_capability=True, warning=""):
    """Without `knows_capability`, it refuses that field as old drivers do."""
    answers = {
        "driver_version": [driver for _ in gpus],
        "uuid,name": [f"{uuid_of(index)}, {gpu.name}" for index, gpu in enumerate(gpus)],
    }
    if knows_capability:
        pairs = zip(answers["uuid,name"], gpus, strict=True)
        answers["uuid,name,compute_cap"] = [f"{row}, {gpu.capability}" for row, gpu in pairs]
    cases = [
        f"--query-gpu={fields}) printf '%s\\n' {shlex.join([warning, *rows])};;"
        for fields, rows in answers.items()
        if rows
    ]
    refusal = "*) echo 'No such field, or no device.'; exit 2;;"
    script = _made(folder / "fake-smi") / "nvidia-smi"
    script.write_text("\n".join(["#!/bin/sh", 'case "$1" in', *cases, refusal, "esac", ""]))
    script.chmod(0o755)
    return _first_in("PATH", script.parent)


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _first_in(variable, folder):
    return {variable: os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))}


def wanted(text, **options):
    """What `--arch text` resolves to; None is no --arch."""
    return resolve_archs(None if text is None else parse_arch_option(text), **options)
