"""Chooses the revision for a target, and refuses one that cannot work with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from apex_build.apex.revisions.history import (
    Bound,
    Candidate,
    broken_bound,
    candidates,
    known_commit,
    parts_of,
)
from apex_build.core.errors import ApexBuildError, InputError, UnsupportedError
from apex_build.core.profile import ALL_EXTENSIONS
from apex_build.core.spec import ChosenRevision, Revision
from apex_build.core.target import Target


@dataclass(frozen=True)
class Import:
    name: str  # dotted and in full: "apex.optimizers.FusedAdam", "amp_C"
    file: str  # relative to the project
    line: int
    optional: bool = False  # the project goes on without it

    def __str__(self) -> str:
        return f"{self.name} ({self.file}:{self.line})"


@dataclass(frozen=True)
class Needs:
    imports: tuple[Import, ...] = ()
    unread: tuple[str, ...] = ()  # "file: why", for each that mentions apex and was not understood

    @property
    def required(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if not use.optional)

    @property
    def optional(self) -> tuple[Import, ...]:
        return tuple(use for use in self.imports if use.optional)


_UPSTREAM = re.compile(r"(.*[/@])?github\.com[/:]NVIDIA/apex(\.git)?/?", re.IGNORECASE)
# A commit on a side branch is dated later than the code that it holds: upstream, by up to 227 days.
_BRANCH_LAG = timedelta(days=240)


@dataclass(frozen=True)
class _Wish:
    target: Target
    extensions: Sequence[str]
    needs: Needs

    def lacking(self, candidate: Candidate) -> list[str]:
        absent = [f"--ext {name}" for name in self.extensions if not candidate.offers(name)]
        return absent + [str(use) for use in self.needs.required if not candidate.has(use.name)]

    def unmet(self, candidate: Candidate) -> dict[str, str]:
        """Each missing part counts once, however often it is imported."""
        return {
            next(p.name for p in parts_of(use.name) if not p.exists_at(candidate.date)): str(use)
            for use in reversed(self.needs.optional)
            if not candidate.has(use.name)
        }

    def bound(self, date: datetime) -> Bound | None:
        implied = {part.ext for use in self.needs.imports for part in parts_of(use.name)}
        built = {*self.extensions, *filter(None, implied)}
        if ALL_EXTENSIONS in built:
            built.add("cuda_ext")
        return broken_bound(date, self.target, built if self.target.cuda else ())

    def best(self) -> Candidate | None:
        able = [c for c in candidates() if not self.lacking(c) and not self.bound(c.date)]
        return max(able, key=self._rank, default=None)

    def _rank(self, candidate: Candidate) -> tuple[bool, int, datetime]:
        return candidate.is_made_for(self.target), -len(self.unmet(candidate)), candidate.date


def choose(
    target: Target, extensions: Sequence[str] = (), needs: Needs | None = None
) -> ChosenRevision:
    """The newest revision that suits the target and has all that is asked for.

    An extension or import that no revision is known to have is left for the tree to refuse.
    """
    wish = _Wish(target, extensions, needs or Needs())
    if not (best := wish.best()):
        raise _none_fits(wish)
    return ChosenRevision(best.commit, best.name, _reason(best, wish))


def check(revision: Revision, target: Target, extensions: Sequence[str] = ()) -> None:
    """Raise if the revision is certain not to work. A fork's commits are never that."""
    wish = _Wish(target, extensions, Needs())
    name, date = known_commit(revision.commit) or _placed_by_date(revision)
    if date and (bound := wish.bound(date)):
        better = wish.best()
        way_out = f"Use --ref {better.name}, or upgrade" if better else "Upgrade"
        raise _too_old(revision.ref or name, bound, target, f"{way_out} {bound.subject}.")


def _placed_by_date(revision: Revision) -> tuple[str, datetime | None]:
    """A date that the commit's code is no older than."""
    if not (revision.commit and revision.committed_at and _UPSTREAM.fullmatch(revision.origin)):
        return "", None
    committed = datetime.fromtimestamp(revision.committed_at, timezone.utc)
    return revision.commit[:8], committed - _BRANCH_LAG


def _reason(best: Candidate, wish: _Wish) -> str:
    suits = f"torch {wish.target.torch_series} and Python {wish.target.python}"
    reason = f"the newest known revision that suits {suits}"
    if not best.is_made_for(wish.target):
        reason = f"the newest known revision with what is needed, though not made for {suits}"
    newer = [candidate for candidate in candidates() if candidate.date > best.date]
    return f"{reason}; {newer[-1].name} {_drawback(newer[-1], best, wish)}" if newer else reason


def _drawback(passed_over: Candidate, best: Candidate, wish: _Wish) -> str:
    lost = [use for part, use in wish.unmet(passed_over).items() if part not in wish.unmet(best)]
    if lacking := wish.lacking(passed_over):
        return f"lacks {lacking[0]}"
    if bound := wish.bound(passed_over.date):
        return _demand(bound)
    if lost and passed_over.is_made_for(wish.target):
        return f"lacks the optional {lost[0]}"
    return f"is made for torch {passed_over.made_for} or newer"


def _none_fits(wish: _Wish) -> ApexBuildError:
    for candidate in reversed(candidates()):
        if not wish.lacking(candidate) and (bound := wish.bound(candidate.date)):
            fix = (
                f"No older revision that apex-build chooses from has all that is needed. "
                f"Upgrade {bound.subject}, ask for less, or name a revision with --ref."
            )
            return _too_old(candidate.name, bound, wish.target, fix)
    return InputError(
        "no-revision-fits",
        "No known revision of apex has all that is needed.",
        "Leave one of these out, or name a revision with --ref and its extensions with --ext.",
        tuple(f"{c.name} lacks {wish.lacking(c)[0]}" for c in candidates()),
    )


def _too_old(name: str, bound: Bound, target: Target, fix: str) -> UnsupportedError:
    cause = f"apex {name} {_demand(bound)}, and the target has {bound.version_in(target)}."
    return UnsupportedError(f"{bound.of}-too-old", cause, fix, (bound.why,))


def _demand(bound: Bound) -> str:
    return f"needs {bound.subject} {bound.at_least} or newer" + (
        f" for {bound.ext}" if bound.ext else ""
    )
