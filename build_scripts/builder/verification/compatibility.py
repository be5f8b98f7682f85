"""The check `platform`: is the wheel for this Python, this torch and this machine?"""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from apex_build.builder.verification.elf import ELFError, library_paths, runtime_needs
from apex_build.builder.verification.unpacked import Unpacked
from apex_build.core.record import Check
from apex_build.core.target import Interpreter, Target
from apex_build.toolchain import gpus


def check_platform(wheel: Unpacked, interpreter: Interpreter) -> Check:
    target = interpreter.target
    faults = [*_torch_faults(wheel, target), *_binary_faults(wheel, interpreter)]
    if not suits_python(wheel, target):
        tags = "-".join(wheel.filename.removesuffix(".whl").split("-")[-3:])
        faults.insert(0, f"it is for {tags}, and the target is {target.abi}-{target.platform}")
    if faults:
        return Check("platform", "failed", "; ".join(faults))
    return Check("platform", "passed", f"{target.abi}, {target.platform}, torch {target.torch}")


def suits_python(wheel: Unpacked, target: Target) -> bool:
    machine = target.platform.removeprefix("linux")
    return any(
        tag.abi in (target.abi, "none", "abi3") and tag.platform.endswith((machine, "any"))
        for tag in parse_wheel_filename(wheel.filename)[3]
    )


def driver_warning(target: Target) -> str | None:
    """Warn of a driver that is too old. It is no failure: the wheel may be for other machines."""
    driver = gpus.driver_version()
    if needed := gpus.newer_driver_needed(driver, target.cuda):
        return f"CUDA {target.cuda} needs driver {needed} or newer, and this machine has {driver}."
    return None


def _torch_faults(wheel: Unpacked, target: Target) -> Iterator[str]:
    if wheel.record and wheel.modules:
        built = wheel.record.target
        if (built.torch, built.torch_commit) != (target.torch, target.torch_commit):
            other = "another build of " * (built.torch == target.torch)
            yield f"it is for {other}torch {built.torch}, and the target has {target.torch}"
        elif built.cxx11_abi != target.cxx11_abi:
            yield "it is for a torch with the other libstdc++ ABI"
        elif build := built.other_build(target):
            yield f"it is for {build}"
        return
    for needed in map(Requirement, wheel.requires):
        if needed.name == "torch" and not needed.specifier.contains(target.torch, prereleases=True):
            yield f"it requires {needed}, and the target has {target.torch}"


def _binary_faults(wheel: Unpacked, interpreter: Interpreter) -> Iterator[str]:
    try:
        binaries = [path.read_bytes() for path in wheel.modules.values()]
        needs = runtime_needs(binaries)
        paths = {path for module in binaries for path in library_paths(module)}
    except ELFError as error:
        yield f"a module is no valid binary: {error}"
        return
    yield from (f"it {shortfall}" for shortfall in interpreter.runtime.shortfalls(needs))
    # Wheels made by plain pip often have one, and work on the machine that they were made for.
    if wheel.record:
        yield from (f"its RPATH has {path}" for path in sorted(paths) if "$ORIGIN" not in path)
