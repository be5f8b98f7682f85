"""Decide which diagnoses hold for the matches in a log, and put the root cause first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from apex_build.core.errors import Finding
from apex_build.diagnose import attribution, context
from apex_build.diagnose.attribution import APEX
from apex_build.diagnose.catalog import DIAGNOSES
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import GENERAL, Diagnosis
from apex_build.diagnose.patterns import Match

_OF_DIAGNOSES = (pattern for entry in DIAGNOSES for pattern in (*entry.patterns, *entry.consults))
PATTERNS = tuple(dict.fromkeys((*context.PATTERNS, *attribution.PATTERNS, *_OF_DIAGNOSES)))

_MAX_EVIDENCE = 3
_WENT_ON = "The warning about apex at {} is not what stopped this run."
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
    other_owner: str  # "" unless the error is another package's

    @property
    def is_warning(self) -> bool:
        return self.ctx.first.pattern.warning

    @property
    def rank(self) -> tuple[bool, bool, int, int, tuple[int, int]]:
        """Sort errors before warnings, causes before symptoms, and the last attempt first."""
        last = max(match.position for match in self.ctx.own)
        retries = sum(m.pattern is context.ATTEMPT and m.position > last for m in self.ctx.matches)
        is_unsure = self.is_warning or self.diagnosis.fallback == GENERAL
        return is_unsure, self.diagnosis.symptom, self.diagnosis.fallback, retries, self.position

    @property
    def position(self) -> tuple[int, int]:
        return self.ctx.first.position

    @property
    def is_of_buildable_package(self) -> bool:
        """Tell whether pip failed to compile a named package's torch extension."""
        log = self.ctx.first.above + self.ctx.first.below
        is_pips = any(match.pattern in attribution.BUILD_FAILED for match in self.ctx.matches)
        is_torchs = re.search(rb"cpp_extension|TORCH_EXTENSION_NAME|torch/include", log)
        is_named = " " not in self.other_owner and b"Errorbuildingextension" not in log
        return bool(is_pips and is_torchs and is_named)

    def hides(self, other: "_Candidate") -> bool:
        mine, theirs = self.diagnosis, other.diagnosis
        if theirs.id == "launcher-only" or theirs.fallback > mine.fallback:
            return other is not self and not self.is_warning
        if (theirs.note_only or other.other_owner) and not self.other_owner:  # a note adds nothing
            is_general = theirs.fallback == GENERAL and not self.is_warning
            return is_general or other.position == self.position or theirs.id in mine.hides
        return theirs.id in mine.hides


def rank_matches(
    matches: Sequence[Match], names: Sequence[str], given: Mapping[str, str]
) -> Report:
    candidates = list(_candidates(tuple(sorted(matches, key=lambda m: m.position)), given))
    shown = _best([c for c in candidates if not (c.diagnosis.note_only or c.other_owner)])
    rest = [each for each in candidates if not any(other.hides(each) for other in shown)]
    notes = {c.position: " ".join(c.diagnosis.render(c.ctx)) for c in rest if c.diagnosis.note_only}
    for foreign in _best([each for each in rest if each.other_owner and not each.is_warning]):
        kind = "" if foreign.diagnosis.fallback == GENERAL else f" ({foreign.diagnosis.id})"
        error = f"The error at {_place(foreign.position, names)}{kind}"
        note = f"{error} comes from {foreign.other_owner}, not apex."
        if foreign.is_of_buildable_package:
            note += f" `apex-build --package {foreign.other_owner}` may build it for your torch."
        notes.setdefault(foreign.position, note)
        if all(each.is_warning and each.position < foreign.position for each in shown):
            notes |= {c.position: _WENT_ON.format(_place(c.position, names)) for c in shown}
            shown = []
    findings = [_finding(each, names) for each in shown]
    if findings:  # repeat the notes for those who read only the root cause
        findings[0] = replace(findings[0], cause=" ".join((findings[0].cause, *notes.values())))
    return Report(tuple(findings), tuple(notes.values()))


def _candidates(matches: tuple[Match, ...], given: Mapping[str, str]) -> Iterator[_Candidate]:
    """Yield each diagnosis once for apex, and once for each other package that has its error."""
    for diagnosis in DIAGNOSES:
        by_owner: dict[str, list[Match]] = {}
        for match in (m for m in matches if m.pattern in diagnosis.patterns):
            owner = APEX if given else attribution.owner_of(match, matches)
            is_vague = diagnosis.fallback == GENERAL or match.pattern.vague
            holds = not owner or diagnosis.anywhere or diagnosis.note_only
            by_owner.setdefault(APEX if holds and not is_vague else owner, []).append(match)
        for owner, own in by_owner.items():
            ctx = MatchContext(tuple(sorted(own, key=lambda m: m.pattern.warning)), matches, given)
            # A caller that gives facts has checked the versions, and knows the stage.
            if owner and diagnosis.when(ctx) and not (given and diagnosis.fallback):
                yield _Candidate(diagnosis, ctx, "" if owner == APEX else owner)


def _best(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Keep one for each id and the earliest general one, drop those that are hidden, and sort."""
    by_id: dict[str, _Candidate] = {}
    for candidate in sorted(candidates, key=lambda each: each.is_warning):
        by_id.setdefault(candidate.diagnosis.id, candidate)
    ranked = sorted(by_id.values(), key=lambda each: each.rank)
    later = [each for each in ranked if each.diagnosis.fallback == GENERAL][1:]
    return [c for c in ranked if c not in later and not any(other.hides(c) for other in ranked)]


def _finding(candidate: _Candidate, names: Sequence[str]) -> Finding:
    cause, fix = candidate.diagnosis.render(candidate.ctx)
    if candidate.is_warning:
        cause = f"{cause} {_ONLY_A_WARNING}"
    return Finding(candidate.diagnosis.id, cause, fix, _evidence(candidate, names))


def _place(position: tuple[int, int], names: Sequence[str]) -> str:
    log, line = position
    return f"{names[log]}, line {line}" if len(names) > 1 else f"line {line}"


def _evidence(candidate: _Candidate, names: Sequence[str]) -> tuple[str, ...]:
    distinct: dict[str, Match] = {}  # every rank prints the same
    for match in candidate.ctx.own:
        distinct.setdefault(match.phrase, match)
    versions = (name for name in ("nvcc", "torch") if f"{{{name}}}" in candidate.diagnosis.cause)
    cited = filter(None, map(candidate.ctx.source_of, versions))
    errors = [*distinct.values()][: 1 if candidate.diagnosis.fallback else _MAX_EVIDENCE]
    lines = {m.position: m.text for m in (*cited, *errors)}
    return tuple(f"{_place(position, names)}: {text}" for position, text in sorted(lines.items()))
