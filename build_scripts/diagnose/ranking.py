"""Decide which diagnoses hold for the matches in a log, and put the root cause first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from apex_build.core.errors import Finding
from apex_build.diagnose import attribution, context
from apex_build.diagnose.attribution import APEX
from apex_build.diagnose.catalog import DIAGNOSES, OF_APEX
from apex_build.diagnose.context import MatchContext
from apex_build.diagnose.diagnosis import GENERAL, Diagnosis
from apex_build.diagnose.patterns import Match

_OF_AN_EXTENSION = re.compile(
    rb"cpp_extension|TORCH_EXTENSION|torch/include|named'torch'|nvcc|\.cu[(:']|CUDA|libcu|libc10|"
    rb"libtorch|caffe2|c10|at::|ATen|THC|[25]at\d|5torch|_cuda|torch_[a-z]|'_C'|\._(?:C|ext)'|withGPUsupport|"
    rb"numpy.distutils|hiddensymbol.*[kK]ernel"
)
_MAX_EVIDENCE = 3
_WENT_ON = "The warning at {} is not what stopped this run."
_ONLY_A_WARNING = "The log shows this only as a warning, so it may not be what stopped the run."


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]  # root cause first
    notes: tuple[str, ...]  # on lines that are harmless, or no torch extension's fault


@dataclass(frozen=True)
class _Candidate:
    """A diagnosis whose patterns and condition match."""

    diagnosis: Diagnosis
    ctx: MatchContext
    is_aside: bool  # the error is of a package that the log does not show to be a torch extension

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

    def hides(self, other: "_Candidate") -> bool:
        mine, theirs = self.diagnosis, other.diagnosis
        if theirs.id == "launcher-only" or theirs.fallback > mine.fallback:
            return other is not self and not self.is_warning
        if (theirs.note_only or other.is_aside) and not self.is_aside:  # a note adds nothing
            is_general = theirs.fallback == GENERAL and not self.is_warning
            return is_general or other.position == self.position or theirs.id in mine.hides
        return theirs.id in mine.hides


def rank_matches(
    matches: Sequence[Match], names: Sequence[str], given: Mapping[str, str]
) -> Report:
    candidates = list(find_candidates(tuple(sorted(matches, key=lambda m: m.position)), given))
    shown = _best([c for c in candidates if not (c.diagnosis.note_only or c.is_aside)])
    rest = [each for each in candidates if not any(other.hides(each) for other in shown)]
    notes = {c.position: " ".join(c.diagnosis.render(c.ctx)) for c in rest if c.diagnosis.note_only}
    for aside in _best([each for each in rest if each.is_aside and not each.is_warning]):
        kind = "" if aside.diagnosis.fallback == GENERAL else f" ({aside.diagnosis.id})"
        error = f"The error at {_place(aside.position, names)}{kind}"
        notes.setdefault(aside.position, f"{error} comes from {aside.ctx.owner}, not apex.")
        if all(each.is_warning and each.position < aside.position for each in shown):
            notes |= {c.position: _WENT_ON.format(_place(c.position, names)) for c in shown}
            shown = []
    findings = [_finding(each, names) for each in shown]
    if findings:  # repeat the notes for those who read only the root cause
        findings[0] = replace(findings[0], cause=" ".join((findings[0].cause, *notes.values())))
    return Report(tuple(findings), tuple(notes.values()))


def find_candidates(matches: tuple[Match, ...], given: Mapping[str, str]) -> Iterator[_Candidate]:
    """Yield each diagnosis once for each package that has its error."""
    for diagnosis in DIAGNOSES:
        by_owner: dict[tuple[str, bool], list[Match]] = {}
        for match in (m for m in matches if m.pattern in diagnosis.patterns):
            owner = given.get("owner") or attribution.owner_of(match, matches)
            by_owner.setdefault(_judge(diagnosis, match, owner, bool(given)), []).append(match)
        for (owner, is_aside), own in sorted(by_owner.items(), key=lambda item: item[0][0] != APEX):
            own.sort(key=lambda m: m.pattern.warning)
            ctx = MatchContext(tuple(own), matches, given, owner)
            # A caller that gives facts has checked the versions, and knows the stage.
            if (
                (owner or not is_aside)
                and diagnosis.when(ctx)
                and not (given and diagnosis.fallback)
            ):
                yield _Candidate(diagnosis, ctx, is_aside)


def _judge(diagnosis: Diagnosis, match: Match, owner: str, is_given: bool) -> tuple[str, bool]:
    """Return whose fault an error counts as, and whether it is beside the point."""
    is_vague = diagnosis.fallback == GENERAL or match.pattern.vague
    if owner == APEX or diagnosis in OF_APEX:
        return (owner, True) if is_vague and owner != APEX else (APEX, False)
    holds = not is_vague and (not owner or diagnosis.anywhere or diagnosis.note_only)
    text = match.above + match.below.partition(b"Failedbuilding")[0]
    is_extension = _OF_AN_EXTENSION.search(text) or (diagnosis.code and b"setup" in text)
    is_relevant = is_extension and owner != "torch" and not match.pattern.warning
    return owner, not (holds or is_relevant or is_given)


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
