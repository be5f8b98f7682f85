"""A source that is a git URL. The cache remembers what a ref meant, for nodes without git."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from apex_build.cache import Caches
from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, Notify, Step
from apex_build.core.profile import Profile
from apex_build.core.spec import Revision
from apex_build.core.text import redact
from apex_build.source import snapshot
from apex_build.source.git import Mirror, RemoteUnavailableError, looks_like_commit
from apex_build.source.snapshot import Snapshot


@dataclass(frozen=True)
class Identified:
    revision: Revision
    outdated: bool = False  # it is from an old mirror, and the cache knows of a later commit


@dataclass(frozen=True)
class Remote:
    url: str
    profile: Profile
    caches: Caches
    notify: Notify
    offline: bool
    cache_only: bool

    @property
    def origin(self) -> str:
        return redact(self.url)

    def identify(self, refs: Sequence[str]) -> Identified:
        """The first of `refs` that the repository has."""
        if looks_like_commit(refs[0]) and (known := self._recalled(refs[0])):
            return Identified(known)
        try:
            ref, commit = self._look_up(refs)
        except RemoteUnavailableError as error:
            known = self._last_known(refs, error)
            cached = self._recalled(known.ref or "") or known
            return Identified(known, (cached.committed_at or 0) > (known.committed_at or 0))
        return Identified(self._revision(ref, commit))

    def check_out(self, commit: str) -> Snapshot:
        if unpacked := snapshot.kept(commit):
            return unpacked
        return snapshot.of_commit(Mirror(self.url).repository, self._look_up([commit])[1])

    def _look_up(self, refs: Sequence[str]) -> tuple[str, str]:
        mirror = Mirror(self.url)
        if commit := mirror.fixed_commit_of(refs[0]):
            return refs[0], commit
        if self.offline or self.cache_only:
            fix = "Run `apex-build download` with the same options where there is a network."
            cause = f"{refs[0]} of {self.origin} has not been downloaded, and this run may not."
            raise RemoteUnavailableError("offline", cause, fix)
        self.notify(Step("source", f"Fetching {self.origin}"))
        is_whole = mirror.update(self._unabbreviated(refs[0]))
        if not is_whole:
            text = f"{self.origin} gave only part of its history. The next fetch asks again."
            self.notify(Caution(text))
        for ref in refs:
            if commit := mirror.commit_of(ref):
                return ref, commit
        if not is_whole and looks_like_commit(refs[0]):
            raise InputError(
                "unknown-ref",
                f"Commit {refs[0]} is not in the part of its history that {self.origin} gave.",
                "A commit can be fetched alone by all 40 digits. Or give --source a whole clone.",
            )
        advice = "`git ls-remote` lists those that it has."
        raise mirror.repository.unknown_ref(refs[0], self.origin, advice)

    def _revision(self, ref: str, commit: str) -> Revision:
        unpacked = snapshot.of_commit(Mirror(self.url).repository, commit)
        return Revision(unpacked.digest, self.origin, ref, commit, unpacked.committed_at)

    def _last_known(self, refs: Sequence[str], error: RemoteUnavailableError) -> Revision:
        """What has a cached wheel comes first, unless --offline asks for what was downloaded."""
        memories = [self._recalled, self._mirrored]
        if self.offline and not self.cache_only:
            memories.reverse()
        for ref, memory in product(refs, memories):
            if known := memory(ref):
                meaning = f"{ref} means {(known.commit or '')[:8]}, as when it was last fetched"
                self.notify(Note(f"{self.origin} was not asked, so {meaning}."))
                return known
        raise error

    def _recalled(self, ref: str) -> Revision | None:
        known = self.caches.load_ref(self.origin, ref)
        return known and replace(known, ref=ref)

    def _mirrored(self, ref: str) -> Revision | None:
        with suppress(RemoteUnavailableError):
            if commit := Mirror(self.url).commit_of(ref):
                return self._revision(ref, commit)
        return None

    def _unabbreviated(self, ref: str) -> str:
        """Expand a known commit. Servers need the whole hash, and our own advice shortens it."""
        known = self.profile.known_commits() if looks_like_commit(ref) else ()
        return next((commit for commit in known if commit.startswith(ref)), ref)
