"""Turns --source and --ref into a Source."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from apex_build.cache import Caches
from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.events import Note, notify
from apex_build.core.profile import Profile
from apex_build.core.spec import ChosenRevision, Revision
from apex_build.core.tables import SAMPLE
from apex_build.core.urls import HOW_TO_WRITE, MISTYPED, is_mistyped, redact
from apex_build.source import content, snapshot
from apex_build.source.git import RemoteUnavailableError, Repository
from apex_build.source.remote import Remote
from apex_build.source.snapshot import Snapshot

_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@\w[\w.-]*:.+")
_ARCHIVE = re.compile(r".*\.(zip|tgz|tar(\.\w+)?)")

Choose = Callable[[], ChosenRevision | None]


@dataclass(frozen=True)
class Checkout:
    revision: Revision
    tree: Path
    url: str | None = None  # if set, submodules may be fetched too
    submodules: dict[str, str] | None = None  # path -> commit

    def copy_to(self, destination: Path) -> str:
        """Copy the tree and return its digest. Raise if it was edited since it was hashed."""
        copied = content.copy(self.tree, destination)
        is_users_own = self.revision.origin == "folder" and not self.revision.ref
        if is_users_own and copied != self.revision.digest:
            cause = f"{self.tree} changed after this build had begun."
            raise ApexBuildError("source-changed", cause, "Run the same command again.")
        return copied


@dataclass(frozen=True)
class Source:
    """A revision whose digest is known, and whose files are fetched only when needed."""

    revision: Revision
    check_out: Callable[[], Checkout]
    # (repository, ref). The cache stores what this resolved to, for nodes without git.
    name: tuple[str, str] | None = None


@dataclass(frozen=True)
class Locator:
    profile: Profile
    caches: Caches
    offline: bool
    cache_only: bool

    def locate(self, source: str | None, ref: str | None, choose: Choose) -> Source:
        """Find --source at --ref. `choose` is asked for a revision if a URL comes without one."""
        source = self._or_default(source)
        if is_mistyped(url := source.removeprefix("git+")) and not os.path.exists(source):
            raise InputError("source-missing", f"--source {MISTYPED}.", HOW_TO_WRITE)
        if _URL.fullmatch(url):
            return self._from_url(url, ref, choose)
        path = Path(os.path.expanduser(source))
        if source and os.path.isdir(path):
            return self.from_repository(path, ref) if ref else self._from_folder(path)
        if os.path.isfile(path):
            return self._from_archive(path, ref)
        raise InputError(
            "source-missing",
            f"--source {redact(source)!r} is no folder, archive or git URL.",
            "Check the path. A URL starts with https://, ssh://, file:// or git@.",
        )

    def why_fixed(self, source: str | None) -> str | None:
        """Return why no revision may be chosen from --source. None for a URL or a clean clone."""
        source = self._or_default(source)
        path = Path(os.path.expanduser(source))
        if not os.path.exists(path):
            return None
        with suppress(RemoteUnavailableError):
            if path.is_dir() and (repository := Repository.of(path.resolve())):
                work = _own_work(repository, path.resolve())
                return (
                    work and f"{source} has {work}, so it is built as it is, unless --ref is given."
                )
        return f"{source} has no history that git can read, so it is built as it is."

    def _or_default(self, source: str | None) -> str:
        if source is None:
            return "." if self.profile.is_tree(Path.cwd()) else self.profile.upstream
        return source

    def _from_folder(self, folder: Path) -> Source:
        tree = self.profile.require_tree(folder, str(folder))
        revision = Revision(content.digest(tree), "folder")

        def check_out() -> Checkout:
            # A selftest's wheel has the real package's name, and must not pass for it.
            sample = f"apex-build's sample, not {self.profile.name}"
            origin = sample if revision.digest == content.digest(SAMPLE) else revision.origin
            return Checkout(_with_head(replace(revision, origin=origin), tree), tree)

        return Source(revision, cache(check_out))

    def from_repository(self, folder: Path, ref: str) -> Source:
        name, check_out = (folder.resolve().as_uri(), ref), cache(lambda: self._export(folder, ref))
        try:
            return Source(check_out().revision, check_out, name)
        except RemoteUnavailableError:
            if not (known := self.caches.load_ref(*name)):
                raise
        notify(Note(f"There is no git here, so {ref} means what it did when last built."))
        return Source(known, check_out)

    def _export(self, folder: Path, ref: str) -> Checkout:
        if not (repository := Repository.of(folder.resolve())):
            cause = f"--ref needs a git repository, and {folder} is none."
            raise InputError("unknown-ref", cause, "Leave out --ref to build the folder as it is.")
        if not (commit := repository.commit_of(ref)):
            raise _unknown_ref(repository, ref, folder)
        unpacked = snapshot.of_commit(repository, commit)
        revision = Revision(unpacked.digest, "folder", ref, commit, unpacked.committed_at)
        return self._checkout(revision, unpacked, f"{folder} at {ref}")

    def _from_archive(self, archive: Path, ref: str | None) -> Source:
        if ref:
            raise InputError("unknown-ref", "An archive has no history.", "Leave out --ref.")
        unpacked = snapshot.of_archive(archive)
        checkout = self._checkout(Revision(unpacked.digest, "archive"), unpacked, str(archive))
        return Source(checkout.revision, lambda: checkout)

    def _from_url(self, url: str, ref: str | None, choose: Choose) -> Source:
        remote = Remote(url, self.profile, self.caches, self.offline, self.cache_only)
        if _ARCHIVE.fullmatch(remote.origin):
            cause = f"{remote.label} is an archive, and a URL must be a git repository's."
            raise InputError("source-missing", cause, "Download it, and give --source the file.")
        chosen = None if ref else choose()
        revision, is_outdated = remote.resolve([chosen.ref, "HEAD"] if chosen else [ref or "HEAD"])
        name = None if is_outdated else remote.saved_name(revision.ref or "")
        if chosen and revision.commit == chosen.ref:
            notify(Note(f"Using {chosen.name}: {chosen.reason}. --ref chooses another."))
            revision = replace(revision, ref=chosen.name)
        elif chosen:
            unknown = f"no known revision of {self.profile.name} is in this repository"
            notify(Note(f"Using the default branch: {unknown}."))

        def check_out() -> Checkout:
            unpacked = remote.check_out(revision.commit or "")
            return replace(self._checkout(revision, unpacked, remote.label), url=url)

        return Source(revision, cache(check_out), name)

    def _checkout(self, revision: Revision, unpacked: Snapshot, label: str) -> Checkout:
        tree = self.profile.require_tree(unpacked.tree, label)
        return Checkout(revision, tree, submodules=unpacked.submodules)


def _with_head(revision: Revision, tree: Path) -> Revision:
    """Add the checked-out commit for the build record, if git can tell it."""
    with suppress(RemoteUnavailableError):
        if (repository := Repository.of(tree)) and (commit := repository.commit_of("HEAD")):
            return replace(revision, commit=commit, committed_at=repository.committed_at(commit))
    return revision


def _own_work(repository: Repository, tree: Path) -> str | None:
    """Return what a build of another commit would leave out of a clone, if anything."""
    status = ("status", "--porcelain", "--untracked-files=all")
    listed = repository.run("--no-optional-locks", f"--work-tree={tree}", *status)
    sources = set(content.files(tree))
    for line in listed.output.splitlines():
        if not line.startswith("?? ") or line[3:].strip('"') in sources:
            return "uncommitted changes"
    unpushed = repository.run("rev-list", "-1", "HEAD", "--not", "--remotes", "--tags").output
    return "commits of its own" if unpushed.strip() and repository.run("remote").output else None


def _unknown_ref(repository: Repository, ref: str, folder: Path) -> InputError:
    if repository.is_shallow:
        return InputError(
            "unknown-ref",
            f"{folder} is a shallow clone, and {ref!r} is not in the part that it has.",
            "Run `git fetch --unshallow --tags` there, or give --source the repository's URL.",
        )
    advice = "`git tag` there lists its tags, and `git fetch --tags` gets those that it lacks."
    return repository.unknown_ref(ref, str(folder), advice)
