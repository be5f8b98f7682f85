"""The checks `complete` and `device code`: does the wheel hold what was asked for?"""

from collections.abc import Sequence
from dataclasses import replace

from apex_build.builder.verification.fatbin import DeviceCode, device_code
from apex_build.builder.verification.unpacked import Unpacked
from apex_build.core.arch import Arch, arch_list
from apex_build.core.record import Check
from apex_build.core.spec import ALL_EXTENSIONS


def check_complete(wheel: Unpacked, extensions: Sequence[str] | None, absent: list[str]) -> Check:
    """Check the wheel against its record. `absent` is what it is already known to lack."""
    if record := wheel.record:
        if ALL_EXTENSIONS in (extensions or ()) and not record.all_extensions:
            asked = ",".join(record.extensions) or "none"
            return Check("complete", "failed", f"it was built with --ext {asked}, not all")
        modules = [module.name for module in record.modules if module.name not in wheel.modules]
        unbuilt = [
            name for name in extensions or () if name not in (*record.extensions, ALL_EXTENSIONS)
        ]
        absent = [*modules, *unbuilt, *absent]
    if absent:
        kind = "" if wheel.modules else "it is Python-only: "
        return Check("complete", "failed", f"{kind}it lacks {', '.join(absent)}")
    held = f"compiled modules: {len(wheel.modules)}" if wheel.modules else "Python only, as asked"
    return Check("complete", "passed", f"{held}; all hashes hold")


def check_device_code(
    wheel: Unpacked, gpus: Sequence[Arch], cuda: str, driver: str | None
) -> Check:
    """Check that each module holds what the record says and, unless limited, runs on `gpus`."""
    recorded = (
        {module.name: module.archs for module in wheel.record.modules} if wheel.record else {}
    )
    held = {name: device_code(path) for name, path in wheel.modules.items()}
    held = {name: code for name, code in held.items() if code or recorded.get(name)}
    if not held:
        return Check("device code", "skipped", "no module has kernels")
    if not gpus and not recorded:
        return Check("device code", "skipped", "no GPU here to compare with: give --arch")
    usual = wheel.record.archs if wheel.record else ()
    limited = {name: recorded[name] for name in held if recorded.get(name, usual) != usual}
    for name, code in held.items():
        wanted = (*recorded.get(name, ()), *(() if name in limited else gpus))
        if lacking := [arch for arch in wanted if not _serves(code, arch, cuda)]:
            has = " or ".join(map(str, code)) or "no device code"
            detail = f"{name} has {has}, which does not serve {arch_list(dict.fromkeys(lacking))}"
            return Check("device code", "failed", detail)
    for name in sorted(held.keys() - limited):
        if doubtful := [g for g in gpus if not all(c.runs_on(g, cuda, driver) for c in held[name])]:
            needs = f"{name} has only PTX for {arch_list(doubtful)}, from CUDA {cuda}"
            if driver:
                return Check("device code", "failed", f"{needs}; the driver supports only {driver}")
            return Check("device code", "skipped", f"{needs}; the driver there may be older")
    kinds = sorted({str(one) for name in held.keys() - limited for one in held[name]})
    count = len(held) - len(limited)
    subject = "1 module holds" if count == 1 else f"{count} modules hold"
    notes = [f"{subject} {' or '.join(kinds)}"] * bool(kinds)
    notes += [f"{name} is limited to {arch_list(archs)}" for name, archs in limited.items()]
    return Check("device code", "passed", "; ".join(notes))


def _serves(containers: Sequence[DeviceCode], arch: Arch, cuda: str) -> bool:
    """Judge the code alone, as if the driver were new enough."""
    plain = replace(arch, ptx=False)

    def serves(code: DeviceCode) -> bool:
        has_suffix = not arch.suffix or plain in code.machine | code.ptx
        has_ptx = not arch.ptx or any(ptx.ptx_runs_on(plain, cuda, cuda) for ptx in code.ptx)
        return code.runs_on(plain, cuda, cuda) and has_suffix and has_ptx

    return bool(containers) and all(map(serves, containers))
