"""Decide which diagnoses hold for the matches in a log, and put the root cause first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from apex_build.apex.diagnose import attribution, context
from apex_build.apex.diagnose.catalog import DIAGNOSES
from apex_build.apex.diagnose.context import MatchContext
from apex_build.apex.diagnose.diagnosis import Diagnosis
from apex_build.apex.diagnose.patterns import Match
from apex_build.core.errors import Finding

_OF_DIAGNOSES = (pattern for entry in DIAGNOSES for pattern in (*entry.patterns, *entry.consults))
PATTERNS = tuple(dict.fromkeys((*context.PATTERNS, *attribution.PATTERNS, *_OF_DIAGNOSES)))

_MAX_EVIDENCE = 3
_ONLY_A_WARNING = "The log shows this only as a warning, so it may not be what stopped the run."


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]  # root cause first
    notes: tuple[str, ...]  # on lines that look like apex's fault and are not


@dataclass(frozen=True)
class _Candidate:
    """A diagnosis whose patterns and condition match."""

    diagnosis: Diagnosis
    ctx: MatchContext
    is_foreign: bool  # the error is another package's

    @property
    def is_warning(self) -> bool:
        return self.ctx.first.pattern.warning

    @property
    def rank(self) -> tuple[bool, bool, int, tuple[int, int]]:
        """Sort errors before warnings, causes before symptoms, and the last attempt first."""
        last = max(match.position for match in self.ctx.own)
        retries = sum(m.pattern is context.ATTEMPT and m.position > last for m in self.ctx.matches)
        return self.is_warning, self.diagnosis.symptom, retries, self.ctx.first.position

    def hides(self, other: "_Candidate") -> bool:
        if other.diagnosis.id == "launcher-only":
            return other is not self and not self.is_warning
        return other.diagnosis.id in self.diagnosis.hides


def rank_matches(
    matches: Sequence[Match], names: Sequence[str], given: Mapping[str, str]
) -> Report:
    candidates = list(_candidates(tuple(sorted(matches, key=lambda m: m.position)), given))
    faults = _one_per_id(
        each for each in candidates if not (each.diagnosis.note_only or each.is_foreign)
    )
    shown = [each for each in faults if not any(other.hides(each) for other in faults)]
    findings = [_finding(each, names) for each in sorted(shown, key=lambda each: each.rank)]
    remarks = [each for each in candidates if not any(other.hides(each) for other in shown)]
    foreign = _one_per_id(m for m in remarks if m.is_foreign and not m.is_warning)
    notes = (
        *(" ".join(m.diagnosis.render(m.ctx)) for m in remarks if m.diagnosis.note_only),
        *(_foreign_note(m, names) for m in foreign),
    )
    if findings:  # repeat the notes for those who read only the root cause
        findings[0] = replace(findings[0], cause=" ".join((findings[0].cause, *notes)))
    return Report(tuple(findings), notes)


def _candidates(matches: tuple[Match, ...], given: Mapping[str, str]) -> Iterator[_Candidate]:
    for diagnosis in DIAGNOSES:
        own, foreign = _by_owner(diagnosis, matches, is_apex=bool(given))
        errors_first = sorted(own or foreign, key=lambda m: m.pattern.warning)
        ctx = MatchContext(tuple(errors_first), matches, given)
        if ctx.own and diagnosis.when(ctx):
            yield _Candidate(diagnosis, ctx, is_foreign=not own)


def _by_owner(
    diagnosis: Diagnosis, matches: Sequence[Match], is_apex: bool
) -> tuple[list[Match], list[Match]]:
    """Split a diagnosis's matches into those that may be apex's and those of other packages."""
    own, foreign = [], []
    for match in (m for m in matches if m.pattern in diagnosis.patterns):
        owner = "apex" if is_apex else attribution.owner_of(match, matches)
        if match.pattern.vague and owner != "apex":
            continue
        if owner == "other" and not (diagnosis.anywhere or diagnosis.note_only):
            foreign.append(match)
        else:
            own.append(match)
    return own, foreign


def _one_per_id(candidates: Iterator[_Candidate]) -> list[_Candidate]:
    chosen: dict[str, _Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.is_warning):
        chosen.setdefault(candidate.diagnosis.id, candidate)
    return list(chosen.values())


def _finding(candidate: _Candidate, names: Sequence[str]) -> Finding:
    cause, fix = candidate.diagnosis.render(candidate.ctx)
    if candidate.is_warning:
        cause = f"{cause} {_ONLY_A_WARNING}"
    return Finding(candidate.diagnosis.id, cause, fix, _evidence(candidate, names))


def _foreign_note(candidate: _Candidate, names: Sequence[str]) -> str:
    place = _place(candidate.ctx.first.position, names)
    return (
        f"The error at {place} ({candidate.diagnosis.id}) is another package's, so no build of "
        "apex can fix it."
    )


def _place(position: tuple[int, int], names: Sequence[str]) -> str:
    log, line = position
    return f"{names[log]}, line {line}" if len(names) > 1 else f"line {line}"


def _evidence(candidate: _Candidate, names: Sequence[str]) -> tuple[str, ...]:
    distinct: dict[str, Match] = {}  # every rank prints the same
    for match in candidate.ctx.own:
        distinct.setdefault(match.phrase, match)
    cited = filter(None, map(candidate.ctx.source_of, candidate.diagnosis.cites))
    lines = {m.position: m.text for m in (*cited, *[*distinct.values()][:_MAX_EVIDENCE])}
    return tuple(f"{_place(position, names)}: {text}" for position, text in sorted(lines.items()))
