"""Runs every check on one wheel."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.verification.compatibility import (
    check_platform,
    driver_warning,
    suits_python,
)
from apex_build.builder.verification.contents import check_complete, check_device_code
from apex_build.builder.verification.execution import check_imports
from apex_build.builder.verification.runner import Runner
from apex_build.builder.verification.unpacked import DamagedWheelError, Unpacked, unpack
from apex_build.core.arch import Arch
from apex_build.core.events import Caution, notify
from apex_build.core.record import Check, Verdict
from apex_build.core.scratch import scratch
from apex_build.core.target import Interpreter
from apex_build.toolchain.python import build_requires

_AFTER_COMPLETE = ("imports", "device code", "platform", "numerics")
_UNPROVEN = "The wheel is not shown to import: {}. Run `apex-build verify` on it where torch works."
_EXPANSION = 6  # of a wheel, when it is unpacked
NOT_LIBRARY = {"test", "tests", "testing", "examples", "benchmarks", "permutation_tests"}


@dataclass(frozen=True)
class Verifier:
    """Verifies a package's wheels. A subclass may override the methods that follow `verify`."""

    name: str

    def verify(
        self,
        path: Path,
        interpreter: Interpreter,
        *,
        archs: Sequence[Arch] = (),
        driver_cuda: str | None = None,
        extensions: Sequence[str] | None = None,
        driver_stub: Path | None = None,
        offline: bool,
        log: Path,
    ) -> Verdict:
        """Run the checks. `extensions` defaults to those in the wheel's record."""
        with scratch(path.stat().st_size * _EXPANSION) as folder:
            try:
                wheel = unpack(path, folder)
            except DamagedWheelError as error:
                rest = (Check(name, "skipped", "the wheel is damaged") for name in _AFTER_COMPLETE)
                return Verdict((Check("complete", "failed", f"it is damaged: {error}"), *rest))
            if wheel.modules and (warning := driver_warning(interpreter.target)):
                notify(Caution(warning))
            cuda = wheel.record.cuda if wheel.record else interpreter.target.cuda or ""
            imports = Check("imports", "skipped", "the wheel is for another Python or machine")
            numerics = Check("numerics", "skipped", "the check `imports` did not pass")
            failed_import = None
            if suits_python(wheel, interpreter.target):
                needs = self.requirements(wheel.requires)
                overlays = build_requires.provide(interpreter, needs, offline=offline, log=log)
                runner = Runner(wheel, interpreter.executable, overlays, log, cuda, driver_stub)
                imports, failed_import = self.check_imports(runner)
                if imports.status == "passed":
                    numerics = self.check_numerics(runner)
                if imports.status == "skipped":
                    notify(Caution(_UNPROVEN.format(imports.detail)))
            complete = check_complete(wheel, extensions, self.lacking(wheel, extensions))
            code = check_device_code(wheel, archs, cuda, driver_cuda)
            platform = check_platform(wheel, interpreter)
            return Verdict((complete, imports, code, platform, numerics), failed_import)

    def requirements(self, declared: Sequence[str]) -> Sequence[str]:
        """Choose what to fetch for the checks. It might be gigabytes, and bring its own torch."""
        return ()

    def lacking(self, wheel: Unpacked, extensions: Sequence[str] | None) -> list[str]:
        """Name what the wheel should hold, beyond what its record tells."""
        return [] if wheel.record or wheel.modules else ["compiled modules"]

    def check_imports(self, runner: Runner) -> tuple[Check, str | None]:
        """Return the check, and the first module that raised."""
        wheel = runner.wheel
        # A process for each: a package's CPU and CUDA libraries may register the same names.
        for path in wheel.modules.values():
            check, failed = check_imports(runner, [path.relative_to(wheel.folder).as_posix()], [])
            if check.status != "passed":
                return check, failed
        packages = {path.parent.name for path in wheel.folder.glob("*/__init__.py")} - NOT_LIBRARY
        return check_imports(runner, [], sorted(packages))

    def check_numerics(self, runner: Runner) -> Check:
        return Check("numerics", "skipped", f"{self.name} has no such check")
