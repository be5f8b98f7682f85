"""What is wrong with an environment and the apex in it. Changes nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from apex_build.apex.doctor import gpu_checks, import_checks, install_checks
from apex_build.apex.doctor.environment_info import Survey, take_survey
from apex_build.apex.doctor.summary import summarise
from apex_build.core.errors import Finding
from apex_build.core.events import Notify, ignore

# Root causes first. Of several findings with one id, the first speaks and the rest add evidence.
CHECKS = (
    install_checks.wrong_package,
    install_checks.shadows,
    import_checks.broken_torch,
    gpu_checks.torch_without_cuda,
    import_checks.other_torch,
    import_checks.failed_imports,
    install_checks.duplicates,
    import_checks.missing_extensions,
    gpu_checks.other_gpus,
    gpu_checks.old_driver,
    import_checks.no_distributed,
)
_MOST_EVIDENCE = 6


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


def examine(python: str | None, seconds: float, notify: Notify = ignore) -> Report:
    """`seconds` is how long one import may take."""
    survey = take_survey(python, seconds, notify)
    findings = [finding for check in CHECKS for finding in check(survey)]
    if findings or not survey.layout.has_apex:  # an apex that works needs no compiler
        findings += gpu_checks.obstacles_to_building(survey)
    merged = _merged(findings)
    return Report(summarise(survey), merged, _verdict(survey, merged))


def _merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    by_id: dict[str, Finding] = {}
    for finding in findings:
        first = by_id.setdefault(finding.id, finding)
        evidence = tuple(dict.fromkeys((*first.evidence, *finding.evidence)))
        by_id[finding.id] = replace(first, evidence=evidence[:_MOST_EVIDENCE])
    return tuple(by_id.values())


def _verdict(survey: Survey, findings: tuple[Finding, ...]) -> str:
    if findings:
        return (
            "One problem:" if len(findings) == 1 else f"{len(findings)} problems, root cause first:"
        )
    if not survey.layout.has_apex:
        return f"No problem found, and apex is not installed. To install it:\n  {survey.rebuild()}"
    if survey.layout.modules and not survey.gpus:
        return (
            "No problem found. With no GPU visible, whether apex has code for yours is unchecked."
        )
    return "No problem found."
