"""Find what is wrong with an environment and the extensions in it, without changing either."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from apex_build.core.errors import Finding
from apex_build.diagnose.doctor import gpu_checks, import_checks, install_checks
from apex_build.diagnose.doctor.environment_info import EnvironmentInfo
from apex_build.diagnose.doctor.summary import summarise

# Root causes first. Findings with the same id and fix are merged: later ones only add evidence.
CHECKS = (
    install_checks.wrong_package,
    install_checks.shadows,
    import_checks.broken_torch,
    gpu_checks.torch_without_cuda,
    import_checks.built_for_other_torch,
    import_checks.failed_imports,
    install_checks.duplicates,
    import_checks.missing_extensions,
    gpu_checks.unsupported_gpus,
    gpu_checks.old_driver,
    import_checks.no_distributed,
)
_MAX_EVIDENCE = 6


@dataclass(frozen=True)
class Report:
    environment: dict[str, list[str]]
    findings: tuple[Finding, ...]
    verdict: str

    def edited(self, edit: Callable[[str], str]) -> "Report":
        return Report(
            {label: list(map(edit, lines)) for label, lines in self.environment.items()},
            tuple(
                Finding(each.id, edit(each.cause), edit(each.fix), tuple(map(edit, each.evidence)))
                for each in self.findings
            ),
            edit(self.verdict),
        )


def examine(python: str | None, seconds: float) -> Report:
    """Inspect an environment and run every check. `seconds` is how long one import may take."""
    info = EnvironmentInfo(python, seconds)
    findings = [finding for check in CHECKS for finding in check(info)]
    if findings or not (info.files.has_apex or info.others):  # what works needs no compiler
        findings += gpu_checks.build_blockers(info)
    merged = _merge(findings)
    return Report(summarise(info), merged, _verdict(info, merged))


def _merge(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    by_id: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first = by_id.setdefault((finding.id, finding.fix), finding)
        evidence = tuple(dict.fromkeys((*first.evidence, *finding.evidence)))
        by_id[finding.id, finding.fix] = replace(first, evidence=evidence[:_MAX_EVIDENCE])
    return tuple(by_id.values())


def _verdict(info: EnvironmentInfo, findings: tuple[Finding, ...]) -> str:
    if findings:
        return f"{len(findings)} problems, root cause first:" if findings[1:] else "One problem:"
    if not (info.files.has_apex or info.others):
        return f"No problem found, and apex is not installed. To install it:\n  {info.rebuild()}"
    if (info.files.modules or info.others) and not info.gpus:
        return (
            "No problem found. With no GPU visible, whether there is code for yours is unchecked."
        )
    return "No problem found."
