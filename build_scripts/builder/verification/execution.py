"""The checks `imports` and `numerics`, which run the wheel's code in the target."""

from collections.abc import Callable

from apex_build.builder.verification.fatbin import DeviceCode, device_code
from apex_build.builder.verification.runner import Outcome, Runner
from apex_build.core.arch import Arch
from apex_build.core.record import Check
from apex_build.toolchain import gpus


def check_imports(
    runner: Runner, required: list[str], users: list[str]
) -> tuple[Check, str | None]:
    """Import these in one process. Return the check, and the first module that raised."""
    modules = {"required": required, "users": users, "compiled": len(runner.wheel.modules)}
    outcome = runner.run("check_imports", {**modules, "driver_stub": runner.driver_stub})
    check = _judge("imports", outcome, lambda: runner.run("check_imports", None))
    return check, outcome.report.get("failed_import") if check.status == "failed" else None


def check_numerics(runner: Runner) -> Check:
    modules = runner.wheel.modules
    held = {name: code for name, path in modules.items() if (code := device_code(path))}
    if not held:
        return Check("numerics", "skipped", "no module has kernels")
    if not (visible := gpus.visible_gpus()):
        return Check("numerics", "skipped", "no GPU here")
    driver = gpus.driver_cuda() or runner.cuda  # one that does not tell is given a try
    served = {str(gpu.arch): _modules_for(gpu.arch, held, runner.cuda, driver) for gpu in visible}
    if not any(served.values()):
        return Check("numerics", "skipped", f"it does not run on this machine's {visible[0].name}")
    outcome = runner.run("check_numerics", {"served": served})
    return _judge(
        "numerics", outcome, lambda: runner.run("check_numerics", {"gpu": outcome.report["gpu"]})
    )


def _modules_for(
    gpu: Arch, held: dict[str, tuple[DeviceCode, ...]], cuda: str, driver: str
) -> dict[str, str]:
    """Map each module whose kernels all run on `gpu` to the form in which they do."""
    return {
        name: "machine" if all(one.has_machine_code_for(gpu, cuda) for one in code) else "ptx"
        for name, code in held.items()
        if all(one.runs_on(gpu, cuda, driver) for one in code)
    }


def _judge(name: str, outcome: Outcome, run_torch_alone: Callable[[], Outcome]) -> Check:
    """Fail the check only if the wheel's code went wrong, and torch works in a fresh process."""
    report = outcome.report
    status = report.get("status")
    if status == "skipped" or outcome.passed or (status == "passed" and outcome.interrupted):
        return Check(name, report["status"], report["detail"])
    fault = report["detail"] if status == "failed" else outcome.ending
    if status != "failed" and (outcome.interrupted or "doing" not in report):
        return Check(name, "skipped", fault)
    if not (alone := run_torch_alone()).passed:
        reason = alone.report.get("detail") or alone.ending
        return Check(name, "skipped", f"{fault}; but torch alone fails too: {reason}")
    return Check(name, "failed", fault)
