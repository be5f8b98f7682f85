"""The checks `imports` and `numerics`, which run the wheel's code in the target."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apex_build.builder.verification.fatbin import device_code
from apex_build.builder.verification.unpacked import Unpacked
from apex_build.core.profile import Profile
from apex_build.core.record import Check
from apex_build.toolchain import gpus
from apex_build.toolchain.python.interpreter import ScriptError, run_script

_TIMEOUT_SECONDS = 900
_NOT_LIBRARY = {"test", "tests", "testing", "examples", "permutation_tests"}


@dataclass(frozen=True)
class Runner:
    wheel: Unpacked
    python: Path
    env: Mapping[str, str]
    log: Path

    def run(self, script: str, argument: Any) -> Any:
        return run_script(
            self.python,
            script,
            argument,
            cwd=self.wheel.folder,
            env=self.env,
            log=self.log,
            timeout=_TIMEOUT_SECONDS,
        )


def check_imports(runner: Runner, profile: Profile) -> tuple[Check, str | None]:
    """Return the check, and the first module that raised."""
    wheel = runner.wheel
    required, users = [profile.name, *wheel.modules], _importers(wheel, profile)
    try:
        answer = runner.run(
            "check_imports", {"folder": wheel.folder, "required": required, "users": users}
        )
    except ScriptError as error:
        return Check("imports", "failed", _crash(error)), None
    if failed := answer["failed"]:
        name, reason = next(iter(failed.items()))
        more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        return Check("imports", "failed", f"import {name}: {reason}{more}"), name
    excused: dict[str, str] = answer["excused"]
    count = len(users) - len(excused)
    detail = f"{profile.name}, {len(wheel.modules)} compiled and {count} Python modules"
    if excused:
        detail += f"; not {len(excused)} that need {', '.join(sorted(set(excused.values())))}"
    return Check("imports", "passed", detail), None


def check_numerics(runner: Runner) -> Check:
    code = [one for path in runner.wheel.modules.values() for one in device_code(path)]
    visible = gpus.visible_gpus()
    if not code:
        return Check("numerics", "skipped", "no module has kernels")
    if not visible:
        return Check("numerics", "skipped", "no GPU here")
    served = [gpu.arch for gpu in visible if any(one.runs_on(gpu.arch) for one in code)]
    if not served:
        return Check(
            "numerics", "skipped", f"it was not built for this machine's {visible[0].name}"
        )
    try:
        answer = runner.run("check_numerics", {"capabilities": [a.capability for a in served]})
    except ScriptError as error:
        return Check("numerics", "failed", _crash(error))
    return Check("numerics", answer["status"], answer["detail"])


def _crash(error: ScriptError) -> str:
    output = error.completed.output
    doing = re.findall(r"(?m)^importing \S+$", output)[-1:]
    signs = re.findall(r"(?m)^Fatal Python error: (.*)$", output) or error.completed.tail(2)
    return ": ".join([error.finding.cause.rstrip("."), *doing, " ".join(signs)])


def _importers(wheel: Unpacked, profile: Profile) -> list[str]:
    """List the Python modules that load one of the wheel's extensions.

    An optional package that uses only default extensions may need much else, and does not count.
    """
    extra = [m for m in wheel.modules if profile.extension_for(m) not in profile.default_extensions]
    users = []
    for path in sorted((wheel.folder / profile.name).rglob("*.py")):
        parts = path.relative_to(wheel.folder).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        modules = extra if profile.optional_subpackage in parts else list(wheel.modules)
        if name in profile.always_imported or (
            _NOT_LIBRARY.isdisjoint(parts) and _loads(path, modules)
        ):
            users.append(name)
    return users


def _loads(path: Path, modules: Sequence[str]) -> bool:
    text = path.read_text(errors="replace")
    loaded = re.findall(r"""(?m)(?:^\s*import |^\s*from |import_module\(\s*["'])([\w.]+)""", text)
    return not set(modules).isdisjoint(loaded)
