"""Checks that torch, extensions, driver and the GPUs suit each other, and that a build can run."""

from collections.abc import Iterator

from apex_build.core.errors import Finding
from apex_build.diagnose.doctor.environment_info import EnvironmentInfo
from apex_build.toolchain import gpus
from apex_build.toolchain.compilers.discovery import Unusable
from apex_build.toolchain.gpus import Gpu, newer_driver_needed, torch_archs

# These hold kernels for certain GPUs on purpose, and are not called on others.
_SPECIALISED = ("group_norm_v2_cuda", "fmhalib")
_GET_TORCH = "https://pytorch.org/get-started/locally/"


def torch_without_cuda(info: EnvironmentInfo) -> Iterator[Finding]:
    if not info.interpreter or (target := info.interpreter.target).cuda:
        return
    evidence = (f"torch {target.torch}: torch.version.cuda is None",)
    if target.hip:
        cause = "This torch is built for AMD's ROCm, and apex-build is for CUDA only."
        yield Finding("rocm", cause, "Use AMD's forks: https://github.com/ROCm", evidence)
    elif info.files.record.modules if info.files.record else info.files.apex or not info.others:
        cause = "This torch is built without CUDA, so kernels can be neither built nor run."
        fix = f"Install a CUDA build of torch ({_GET_TORCH}), then:\n  {info.rebuild()}"
        yield Finding("cpu-torch", cause, fix, evidence)


def old_driver(info: EnvironmentInfo) -> Iterator[Finding]:
    cuda = info.interpreter.target.cuda if info.interpreter else None
    if needed := newer_driver_needed(info.driver, cuda):
        yield Finding(
            "driver-too-old",
            f"torch's CUDA {cuda} needs driver {needed} or newer, unless NVIDIA's cuda-compat "
            "package is in use.",
            f"Upgrade the driver, or install a torch for an older CUDA ({_GET_TORCH}).",
            (f"driver {info.driver}",),
        )


def unsupported_gpus(info: EnvironmentInfo) -> Iterator[Finding]:
    archs = torch_archs(info.interpreter.torch_dir) if info.interpreter else ()
    cuda = (info.interpreter and info.interpreter.target.cuda) or ""
    driver = gpus.driver_cuda() or cuda  # one that does not tell is not blamed
    for gpu in dict.fromkeys(info.gpus):
        if archs and not any(arch.runs_on(gpu.arch, cuda, driver) for arch in archs):
            yield Finding(
                "no-kernel-image",
                f"torch itself has no code for the {gpu.name} ({gpu.arch}).",
                f"Install a torch that has ({_GET_TORCH}), then run this again.",
                (f"torch has code for {', '.join(map(str, archs))}",),
            )
            continue
        for other in info.others:
            # A package may have files for certain GPUs, and choose among them.
            held = {code for file in other.files for code in info.device_code.get(str(file), ())}
            if held and not any(code.runs_on(gpu.arch, cuda, driver) for code in held):
                cause = f"{other.install.name} has no code for the {gpu.name} ({gpu.arch})."
                evidence = tuple(sorted(f"it holds {code}" for code in held))
                yield Finding("no-kernel-image", cause, info.repair(other, for_gpus=True), evidence)
        if unsupported := tuple(_unsupported_extensions(info, gpu, cuda)):
            cause = f"apex was compiled for other GPUs than the {gpu.name} ({gpu.arch})."
            fix = f"Build it for the GPUs of this machine too:\n  {info.rebuild(for_gpus=True)}"
            yield Finding("no-kernel-image", cause, fix, unsupported)


def _unsupported_extensions(info: EnvironmentInfo, gpu: Gpu, torch_cuda: str) -> Iterator[str]:
    cuda = info.files.record.cuda if info.files.record else torch_cuda
    driver = gpus.driver_cuda() or cuda
    too_new = f", and a driver for CUDA {driver} cannot compile PTX from {cuda}"
    for name in info.files.modules:
        containers = info.device_code.get(name, ())
        code = next((one for one in containers if not one.runs_on(gpu.arch, cuda, driver)), None)
        if code and name not in _SPECIALISED:
            yield f"{name} holds {code}{too_new if code.runs_on(gpu.arch, cuda, cuda) else ''}"


def build_blockers(info: EnvironmentInfo) -> Iterator[Finding]:
    if isinstance(info.build, Finding):
        yield info.build
    first = next(iter(info.toolkits), None)
    if isinstance(first, Unusable) and first.origin in ("$CUDA_HOME", "$CUDA_PATH"):
        yield Finding(
            "cuda-home-wrong",
            f"{first.origin} names no CUDA toolkit. apex-build looks further; pip would fail.",
            f"Set it to a toolkit's root folder, or remove it:\n  unset {first.origin[1:]}",
            (str(first),),
        )
