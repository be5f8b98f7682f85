"""Resolves the refs of a git URL: from the server, else from the mirror or the wheel cache."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from apex_build.cache import Caches
from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, Step, notify
from apex_build.core.spec import DIGEST_VERSION, Revision
from apex_build.core.text import redact
from apex_build.source import snapshot
from apex_build.source.checkout import Checkout
from apex_build.source.git import Mirror, RemoteUnavailableError, looks_like_commit


def usable(saved: Revision | None, *, cache_only: bool) -> Revision | None:
    """Drop a revision that a cache has with an earlier digest, unless nothing is to be built."""
    return saved if saved and (cache_only or saved.digest_version == DIGEST_VERSION) else None


@dataclass(frozen=True)
class Remote:
    url: str
    known_commits: Collection[str]  # full hashes, to expand abbreviated ones
    caches: Caches
    offline: bool
    cache_only: bool

    @property
    def origin(self) -> str:
        return redact(self.url)

    @property
    def label(self) -> str:
        return Mirror(self.url).label

    def saved_name(self, ref: str) -> tuple[str, str]:
        """Return the name to save a ref under. A branch that could pass for a commit says so."""
        is_branch = looks_like_commit(ref) and self._kind_of(ref) == "heads"
        return self.origin, f"refs/heads/{ref}" if is_branch else ref

    def resolve(self, refs: Sequence[str]) -> tuple[Revision, bool]:
        """Return the first of `refs` that exists, and whether the cache knows a later commit."""
        may_be_commit = looks_like_commit(refs[0]) and not self._kind_of(refs[0])
        if may_be_commit and (known := self._usable(self.caches.load_commit(self.origin, refs[0]))):
            return replace(known, ref=refs[0]), False
        try:
            ref, commit = self._look_up(refs)
        except RemoteUnavailableError as error:
            known = self._last_known(refs, error)
            cached = self._from_cache(known.ref or "") or known
            return known, (cached.committed_at or 0) > (known.committed_at or 0)
        return self._revision(ref, commit), False

    def check_out(self, commit: str, ref: str | None) -> Checkout:
        if not snapshot.has_commit(commit):
            self._look_up([commit])
        checkout = snapshot.of_commit(Mirror(self.url).repository, commit, self.origin, ref)
        fetch_history = cache(lambda: self._fetch_history(commit))
        return replace(checkout, url=self.url, fetch_history=fetch_history)

    def _fetch_history(self, commit: str) -> None:
        mirror = Mirror(self.url)
        if mirror.lacks_history or not mirror.commit_of(commit):
            self._begin_fetch("the history")
            if not mirror.update(commit, with_history=True):
                raise mirror.unknown_ref(commit)
        if mirror.is_cut_short(commit):
            cause = f"{self.label} gave only part of its history"
            again = "After `apex-build cache prune --kind mirrors`, it is asked again."
            notify(Caution(f"{cause}, so a version that comes from git may be wrong. {again}"))

    def _begin_fetch(self, what: str) -> None:
        if self.offline or self.cache_only:
            fix = "Run `apex-build download` with the same options where there is a network."
            cause = f"This run may not download {what} of {self.label}, and needs it."
            raise RemoteUnavailableError("offline", cause, fix)
        notify(Step("source", f"Fetching {what} of {self.label}"))

    def _kind_of(self, ref: str) -> str | None:
        """Return "tags" or "heads" if the mirror has one of this name. A full hash is neither."""
        kinds = ("tags", "heads") if len(ref) < 40 else ()
        return next((kind for kind in kinds if Mirror(self.url).has(f"refs/{kind}/{ref}")), None)

    def _look_up(self, refs: Sequence[str]) -> tuple[str, str]:
        mirror = Mirror(self.url)
        if commit := mirror.fixed_commit_of(refs[0]):
            return refs[0], commit
        self._begin_fetch(refs[0][:8] if looks_like_commit(refs[0]) else refs[0])
        for ref in refs:
            if commit := mirror.update(ref, self._full_hash(ref)):
                return ref, commit
        if looks_like_commit(refs[0]) and len(refs[0]) < 40 and mirror.repository.is_shallow:
            raise InputError(
                "unknown-ref",
                f"Commit {refs[0]} is not in the part of its history that {self.label} gave.",
                "A commit can be fetched alone by all 40 digits. Or give --source a whole clone.",
            )
        raise mirror.unknown_ref(refs[0])

    def _revision(self, ref: str, commit: str) -> Revision:
        return snapshot.of_commit(Mirror(self.url).repository, commit, self.origin, ref).revision

    def _last_known(self, refs: Sequence[str], error: RemoteUnavailableError) -> Revision:
        """Resolve without the server: from the cache first, or with --offline from the mirror."""
        lookups = [self._from_cache, self._from_mirror]
        if self.offline and not self.cache_only:
            lookups.reverse()
        # A mirror without history does not show that the server lacks the first choice.
        for ref, lookup in product(refs[:1] if Mirror(self.url).lacks_history else refs, lookups):
            if known := lookup(ref):
                meaning = f"{ref} means {(known.commit or '')[:8]}, as when it was last fetched"
                notify(Note(f"{self.label} was not asked, so {meaning}."))
                return known
        raise error

    def _from_cache(self, ref: str) -> Revision | None:
        known = self._usable(self.caches.load_ref(self.origin, ref))
        return known and replace(known, ref=ref)

    def _usable(self, known: Revision | None) -> Revision | None:
        return usable(known, cache_only=self.cache_only)

    def _from_mirror(self, ref: str) -> Revision | None:
        with suppress(RemoteUnavailableError):
            if commit := Mirror(self.url).commit_of(ref):
                return self._revision(ref, commit)
        return None

    def _full_hash(self, ref: str) -> str:
        """Expand a known commit's short hash, which servers do not accept."""
        known = self.known_commits if looks_like_commit(ref) else ()
        return next((commit for commit in known if commit.startswith(ref)), "")
