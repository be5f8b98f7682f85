"""Runs every check on one wheel."""

from collections.abc import Sequence
from pathlib import Path

from apex_build.builder.verification.compatibility import (
    check_platform,
    driver_warning,
    suits_python,
)
from apex_build.builder.verification.contents import check_complete, check_device_code
from apex_build.builder.verification.execution import check_imports, check_numerics
from apex_build.builder.verification.runner import Runner
from apex_build.builder.verification.unpacked import DamagedWheelError, unpack
from apex_build.core.arch import Arch
from apex_build.core.events import Caution, notify
from apex_build.core.profile import Profile
from apex_build.core.record import Check, Verdict
from apex_build.core.scratch import scratch
from apex_build.core.target import Interpreter
from apex_build.toolchain.python import build_requires

_AFTER_COMPLETE = ("imports", "device code", "platform", "numerics")
_UNPROVEN = "The wheel is not shown to import: {}. Run `apex-build verify` on it where torch works."
_EXPANSION = 6  # of a wheel, when it is unpacked


def verify_wheel(
    path: Path,
    profile: Profile,
    interpreter: Interpreter,
    *,
    archs: Sequence[Arch] = (),
    extensions: Sequence[str] | None = None,
    offline: bool,
    log: Path,
) -> Verdict:
    """Run the checks. `extensions` defaults to those in the wheel's record, else the profile's."""
    with scratch(path.stat().st_size * _EXPANSION) as folder:
        try:
            wheel = unpack(path, folder)
        except DamagedWheelError as error:
            skipped = (Check(name, "skipped", "the wheel is damaged") for name in _AFTER_COMPLETE)
            return Verdict((Check("complete", "failed", f"it is damaged: {error}"), *skipped))
        if extensions is None:
            extensions = wheel.record.extensions if wheel.record else profile.default_extensions
        if wheel.modules and (warning := driver_warning(interpreter.target)):
            notify(Caution(warning))

        imports = Check("imports", "skipped", "the wheel is for another Python or machine")
        numerics = Check("numerics", "skipped", "the check `imports` did not pass")
        failed_import = None
        if suits_python(wheel, interpreter.target):
            # Another package's requirements may be gigabytes, and bring a torch of their own.
            requires = () if profile.is_generic else wheel.requires
            needs = build_requires.provide(interpreter, requires, offline=offline, log=log)
            runner = Runner(wheel, interpreter.executable, needs, log)
            imports, failed_import = check_imports(runner, profile)
            if profile.is_generic:
                numerics = Check("numerics", "skipped", f"{profile.name} has no such check")
            elif imports.status == "passed":
                numerics = check_numerics(runner)
            if imports.status == "skipped":
                notify(Caution(_UNPROVEN.format(imports.detail)))
        complete, code = check_complete(wheel, profile, extensions), check_device_code(wheel, archs)
        platform = check_platform(wheel, interpreter)
        return Verdict((complete, imports, code, platform, numerics), failed_import)
