"""Weighs what was seen in the logs: which diagnoses hold, and which is the root cause."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from apex_build.apex.diagnose import attribution, context
from apex_build.apex.diagnose.case import Case
from apex_build.apex.diagnose.catalog import DIAGNOSES
from apex_build.apex.diagnose.diagnosis import Diagnosis
from apex_build.apex.diagnose.patterns import Sighting, Sign
from apex_build.core.errors import Finding

_OF_DIAGNOSES = (sign for entry in DIAGNOSES for sign in (*entry.signs, *entry.consults))
SIGNS: tuple[Sign, ...] = tuple(dict.fromkeys((*context.SIGNS, *attribution.SIGNS, *_OF_DIAGNOSES)))

_MOST_EVIDENCE = 3
_ONLY_A_WARNING = "The log shows this only as a warning, so it may not be what stopped the run."


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]  # root cause first
    notes: tuple[str, ...]  # on lines that look like apex's fault and are not


@dataclass(frozen=True)
class _Match:
    diagnosis: Diagnosis
    case: Case
    is_foreign: bool  # the error is another package's

    @property
    def is_warning(self) -> bool:
        return self.case.first.sign.warning

    @property
    def rank(self) -> tuple[bool, bool, int, tuple[int, int]]:
        """What stopped the last attempt comes before what stopped an earlier one."""
        last = max(sighting.position for sighting in self.case.own)
        retries = sum(s.sign is context.ATTEMPT and s.position > last for s in self.case.everything)
        return self.is_warning, self.diagnosis.symptom, retries, self.case.first.position

    def hides(self, other: "_Match") -> bool:
        if other.diagnosis.id == "launcher-only":
            return other is not self and not self.is_warning
        return other.diagnosis.id in self.diagnosis.hides


def weigh(sightings: Sequence[Sighting], names: Sequence[str], given: Mapping[str, str]) -> Report:
    matches = list(_matches(tuple(sorted(sightings, key=lambda s: s.position)), given))
    faults = _one_per_id(
        match for match in matches if not (match.diagnosis.aside or match.is_foreign)
    )
    shown = [match for match in faults if not any(other.hides(match) for other in faults)]
    findings = [_finding(match, names) for match in sorted(shown, key=lambda match: match.rank)]
    remarks = [match for match in matches if not any(other.hides(match) for other in shown)]
    foreign = _one_per_id(m for m in remarks if m.is_foreign and not m.is_warning)
    notes = (
        *(" ".join(m.diagnosis.words(m.case)) for m in remarks if m.diagnosis.aside),
        *(_disclaimer(m, names) for m in foreign),
    )
    if findings:  # whoever reads only the root cause must learn what not to chase
        findings[0] = replace(findings[0], cause=" ".join((findings[0].cause, *notes)))
    return Report(tuple(findings), notes)


def _matches(everything: tuple[Sighting, ...], given: Mapping[str, str]) -> Iterator[_Match]:
    for diagnosis in DIAGNOSES:
        own, foreign = _by_subject(diagnosis, everything, is_apex=bool(given))
        case = Case(tuple(sorted(own or foreign, key=lambda s: s.sign.warning)), everything, given)
        if case.own and diagnosis.when(case):
            yield _Match(diagnosis, case, is_foreign=not own)


def _by_subject(
    diagnosis: Diagnosis, everything: Sequence[Sighting], is_apex: bool
) -> tuple[list[Sighting], list[Sighting]]:
    """The sightings that may be about apex, and those that are about another package."""
    own, foreign = [], []
    for sighting in (each for each in everything if each.sign in diagnosis.signs):
        about = "apex" if is_apex else attribution.subject_of(sighting, everything)
        if sighting.sign.vague and about != "apex":
            continue
        if about == "other" and not (diagnosis.anywhere or diagnosis.aside):
            foreign.append(sighting)
        else:
            own.append(sighting)
    return own, foreign


def _one_per_id(matches: Iterator[_Match]) -> list[_Match]:
    chosen: dict[str, _Match] = {}
    for match in sorted(matches, key=lambda match: match.is_warning):
        chosen.setdefault(match.diagnosis.id, match)
    return list(chosen.values())


def _finding(match: _Match, names: Sequence[str]) -> Finding:
    cause, fix = match.diagnosis.words(match.case)
    if match.is_warning:
        cause = f"{cause} {_ONLY_A_WARNING}"
    return Finding(match.diagnosis.id, cause, fix, _evidence(match, names))


def _disclaimer(match: _Match, names: Sequence[str]) -> str:
    place = _place(match.case.first.position, names)
    return (
        f"The error at {place} ({match.diagnosis.id}) is another package's, so no build of apex "
        "can fix it."
    )


def _place(position: tuple[int, int], names: Sequence[str]) -> str:
    log, line = position
    return f"{names[log]}, line {line}" if len(names) > 1 else f"line {line}"


def _evidence(match: _Match, names: Sequence[str]) -> tuple[str, ...]:
    distinct: dict[str, Sighting] = {}  # every rank prints the same
    for sighting in match.case.own:
        distinct.setdefault(sighting.phrase, sighting)
    cited = filter(None, map(match.case.source_of, match.diagnosis.cites))
    lines = {s.position: s.text for s in (*cited, *[*distinct.values()][:_MOST_EVIDENCE])}
    return tuple(f"{_place(position, names)}: {text}" for position, text in sorted(lines.items()))
