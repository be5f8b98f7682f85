"""Chooses the revision for a target, and refuses one that cannot work with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.spec import ALL_EXTENSIONS, ChosenRevision, Revision
from apex_build.core.target import Target
from apex_build.packages.apex.revisions import history
from apex_build.packages.apex.revisions.history import Bound, Candidate, candidates, parts_of
from apex_build.project.needs import Needs

# A commit on a side branch is newer than the code that it holds: upstream, by up to 227 days.
_BRANCH_LAG = timedelta(days=240)


@dataclass(frozen=True)
class _Criteria:
    target: Target
    extensions: Sequence[str]
    needs: Needs

    def missing(self, candidate: Candidate) -> list[str]:
        absent = [f"--ext {name}" for name in self.extensions if not candidate.offers(name)]
        return absent + [str(use) for use in self.needs.required if not candidate.has(use.name)]

    def unmet(self, candidate: Candidate) -> dict[str, str]:
        """Return one optional import or flag for each thing that the candidate lacks."""
        flags = (flag for flag in reversed(self.needs.flags) if not candidate.offers(flag.name))
        return {flag.name: f"--{flag}" for flag in flags} | {
            next(p.name for p in parts_of(use.name) if not p.exists_at(candidate.date)): str(use)
            for use in reversed(self.needs.optional)
            if not candidate.has(use.name)
        }

    def violated_bound(self, date: datetime) -> Bound | None:
        """Return the first bound that the target fails for a commit of that date."""
        implied = {part.ext for use in self.needs.imports for part in parts_of(use.name)}
        built = {*self.extensions, *filter(None, implied), *(f.name for f in self.needs.flags)}
        if ALL_EXTENSIONS in built:
            built.add("cuda_ext")
        in_force = (bound for bound in history.bounds() if bound.since <= date)
        compiled = built if self.target.cuda else set()
        return next((bound for bound in in_force if bound.excludes(self.target, compiled)), None)

    def best(self) -> Candidate | None:
        usable = [c for c in candidates() if not (self.missing(c) or self.violated_bound(c.date))]
        return max(usable, key=self._rank, default=None)

    def _rank(self, candidate: Candidate) -> tuple[bool, int, datetime]:
        return candidate.is_made_for(self.target), -len(self.unmet(candidate)), candidate.date


def choose(
    target: Target, extensions: Sequence[str] = (), needs: Needs | None = None
) -> ChosenRevision:
    """Return the newest revision that suits the target and has all that is asked for.

    A name that no known revision has is ignored here, and checked later against the tree.
    """
    criteria = _Criteria(target, extensions, needs or Needs())
    if not (best := criteria.best()):
        raise _none_fits(criteria)
    return ChosenRevision(best.commit, best.name, _reason(best, criteria))


def check(revision: Revision, target: Target, extensions: Sequence[str] = ()) -> None:
    """Raise if the revision is known not to work with the target. A fork's commits pass."""
    criteria = _Criteria(target, extensions, Needs())
    name, date = history.known_commit(revision.commit) or _estimate_date(revision)
    if date and (bound := criteria.violated_bound(date)):
        better = criteria.best()
        advice = f"Use --ref {better.name}, or upgrade" if better else "Upgrade"
        raise _too_old(revision.ref or name, bound, target, f"{advice} {bound.label}.")


def is_outgrown(revision: Revision, target: Target) -> bool:
    """Tell whether a revision is older than every candidate that is made for the target."""
    dates = [candidate.date for candidate in candidates() if candidate.is_made_for(target)]
    since = min(dates).timestamp() if dates else 0
    return 0 < (revision.committed_at or 0) < since


def _estimate_date(revision: Revision) -> tuple[str, datetime | None]:
    """Return an upstream commit's short hash, and the earliest date that its code may have."""
    if not (revision.commit and revision.committed_at and history.is_upstream(revision.origin)):
        return "", None
    committed = datetime.fromtimestamp(revision.committed_at, timezone.utc)
    return revision.commit[:8], committed - _BRANCH_LAG


def _reason(best: Candidate, criteria: _Criteria) -> str:
    suits = f"torch {criteria.target.torch_series} and Python {criteria.target.python}"
    reason = f"the newest known revision that suits {suits}"
    if not best.is_made_for(criteria.target):
        reason = f"the newest known revision with what is needed, though not made for {suits}"
    newer = [candidate for candidate in candidates() if candidate.date > best.date]
    return f"{reason}; {newer[-1].name} {_why_not(newer[-1], best, criteria)}" if newer else reason


def _why_not(newer: Candidate, best: Candidate, criteria: _Criteria) -> str:
    lost = [use for part, use in criteria.unmet(newer).items() if part not in criteria.unmet(best)]
    if missing := criteria.missing(newer):
        return f"lacks {missing[0]}"
    if bound := criteria.violated_bound(newer.date):
        return _requirement(bound)
    if lost and newer.is_made_for(criteria.target):
        return f"lacks the optional {lost[0]}"
    return f"is made for torch {newer.made_for} or newer"


def _none_fits(criteria: _Criteria) -> ApexBuildError:
    for candidate in reversed(candidates()):
        if not criteria.missing(candidate) and (bound := criteria.violated_bound(candidate.date)):
            fix = (
                f"No older revision that apex-build chooses from has all that is needed. "
                f"Upgrade {bound.label}, ask for less, or name a revision with --ref."
            )
            return _too_old(candidate.name, bound, criteria.target, fix)
    return InputError(
        "no-revision-fits",
        "No known revision of apex has all that is needed.",
        "Leave one of these out, or name a revision with --ref and its extensions with --ext.",
        tuple(f"{c.name} lacks {criteria.missing(c)[0]}" for c in candidates()),
    )


def _too_old(name: str, bound: Bound, target: Target, fix: str) -> UnsupportedError:
    cause = f"apex {name} {_requirement(bound)}, and the target has {bound.version_in(target)}."
    return UnsupportedError(f"{bound.of}-too-old", cause, fix, (bound.why,))


def _requirement(bound: Bound) -> str:
    scope = f" for {bound.ext}" if bound.ext else ""
    return f"needs {bound.label} {bound.at_least} or newer{scope}"
