"""Turns --source and --ref into a Source: known by its digest at once, on disk only if needed."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from apex_build.apex.revisions import ChosenRevision
from apex_build.apex.revisions.history import UPSTREAM
from apex_build.apex.tree import is_apex_tree, require_apex
from apex_build.cache import Caches
from apex_build.core.errors import ApexBuildError, InputError
from apex_build.core.events import Note, Notify
from apex_build.core.request import Request
from apex_build.core.spec import Revision
from apex_build.core.tables import SAMPLE
from apex_build.core.text import redact
from apex_build.source import content, snapshot
from apex_build.source.git import RemoteUnavailableError, Repository, require_plain_ref
from apex_build.source.remote import Remote
from apex_build.source.snapshot import Snapshot

_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@\w[\w.-]*:.+")
_ARCHIVE = re.compile(r".*\.(zip|tgz|tar(\.\w+)?)")


@dataclass(frozen=True)
class Checkout:
    revision: Revision
    tree: Path
    url: str | None = None  # if it came from one: then its submodules may be fetched too
    submodules: dict[str, str] | None = None  # path -> commit

    def copy_to(self, destination: Path) -> None:
        """A folder can be edited while a build waits, and its wheel would get the old key."""
        copied = content.copy(self.tree, destination)
        is_users_own = self.revision.origin == "folder" and not self.revision.ref
        if is_users_own and copied != self.revision.digest:
            cause = f"{self.tree} changed after this build had begun."
            raise ApexBuildError("source-changed", cause, "Run the same command again.")


@dataclass(frozen=True)
class Source:
    revision: Revision
    check_out: Callable[[], Checkout]
    # The repository and ref that named it. The cache notes their meaning, for nodes without git.
    name: tuple[str, str] | None = None


def locate(
    request: Request, choose: Callable[[], ChosenRevision], caches: Caches, notify: Notify
) -> Source:
    """`choose` is asked for a revision when a URL comes without --ref."""
    if request.ref is not None:
        require_plain_ref(request.ref)
    text = request.source if request.source is not None else _default_source()
    if _URL.fullmatch(url := text.removeprefix("git+")):
        remote = Remote(url, caches, request, notify)
        return _from_url(remote, request.ref, choose, notify)
    path = Path(os.path.expanduser(text))
    if text and os.path.isdir(path):
        if request.ref:
            return _from_repository(path, request.ref, caches, notify)
        return _from_folder(path)
    if os.path.isfile(path):
        return _from_archive(path, request.ref)
    raise InputError(
        "source-missing",
        f"--source {redact(text)!r} is no folder, archive or git URL.",
        "Check the path. A URL starts with https://, ssh://, file:// or git@.",
    )


def _default_source() -> str:
    return "." if is_apex_tree(Path.cwd()) else UPSTREAM


def _from_folder(folder: Path) -> Source:
    tree = require_apex(folder)
    revision = Revision(content.digest(tree), "folder")
    return Source(revision, lambda: Checkout(_with_head(_labelled(revision), tree), tree))


def _labelled(revision: Revision) -> Revision:
    """A selftest's wheel is named apex too, and must not pass for it in a cache or an index."""
    is_sample = revision.digest == content.digest(SAMPLE)
    return replace(revision, origin="apex-build's sample, not apex") if is_sample else revision


def _with_head(revision: Revision, tree: Path) -> Revision:
    """The commit is for the record alone, so a folder builds without git too."""
    with suppress(RemoteUnavailableError):
        if (repository := Repository.of(tree)) and (commit := repository.commit_of("HEAD")):
            return replace(revision, commit=commit, committed_at=repository.committed_at(commit))
    return revision


def _from_repository(folder: Path, ref: str, caches: Caches, notify: Notify) -> Source:
    name = folder.resolve().as_uri(), ref
    try:
        checkout = _export(folder, ref)
    except RemoteUnavailableError:
        if not (known := caches.load_ref(*name)):
            raise
        notify(Note(f"There is no git here, so {ref} means what it did when it was last built."))
        return Source(known, lambda: _export(folder, ref))
    return Source(checkout.revision, lambda: checkout, name)


def _export(folder: Path, ref: str) -> Checkout:
    if not (repository := Repository.of(folder.resolve())):
        cause = f"--ref needs a git repository, and {folder} is none."
        raise InputError("unknown-ref", cause, "Leave out --ref to build the folder as it is.")
    if not (commit := repository.commit_of(ref)):
        raise _absent_ref(repository, ref, folder)
    unpacked = snapshot.of_commit(repository, commit)
    revision = Revision(unpacked.digest, "folder", ref, commit, unpacked.committed_at)
    return _checkout(revision, unpacked, f"{folder} at {ref}")


def _absent_ref(repository: Repository, ref: str, folder: Path) -> InputError:
    if repository.is_shallow:
        return InputError(
            "unknown-ref",
            f"{folder} is a shallow clone, and {ref!r} is not in the part that it has.",
            "Run `git fetch --unshallow --tags` there, or give --source the repository's URL.",
        )
    advice = "`git tag` there lists its tags, and `git fetch --tags` gets those that it lacks."
    return repository.unknown_ref(ref, str(folder), advice)


def _from_archive(archive: Path, ref: str | None) -> Source:
    if ref:
        raise InputError("unknown-ref", "An archive has no history.", "Leave out --ref.")
    unpacked = snapshot.of_archive(archive)
    checkout = _checkout(Revision(unpacked.digest, "archive"), unpacked, str(archive))
    return Source(checkout.revision, lambda: checkout)


def _from_url(
    remote: Remote, ref: str | None, choose: Callable[[], ChosenRevision], notify: Notify
) -> Source:
    if _ARCHIVE.fullmatch(remote.origin):
        cause = f"{remote.origin} is an archive, and a URL must be a git repository's."
        raise InputError("source-missing", cause, "Download it, and give --source the file.")
    chosen = None if ref else choose()
    identified = remote.identify([chosen.ref, "HEAD"] if chosen else [ref or ""])
    found = identified.revision
    revision = _explained(found, chosen, notify) if chosen else found

    def check_out() -> Checkout:
        unpacked = remote.check_out(revision.commit or "")
        return replace(_checkout(revision, unpacked, remote.origin), url=remote.url)

    name = None if identified.outdated else (remote.origin, found.ref or "")
    return Source(revision, check_out, name)


def _explained(revision: Revision, chosen: ChosenRevision, notify: Notify) -> Revision:
    if revision.commit != chosen.ref:
        notify(Note("Using the default branch: no known revision of apex is in this repository."))
        return revision
    notify(Note(f"Using {chosen.name}: {chosen.reason}. --ref chooses another."))
    return replace(revision, ref=chosen.name)


def _checkout(revision: Revision, unpacked: Snapshot, label: str) -> Checkout:
    tree = require_apex(unpacked.tree, label=label)
    return Checkout(revision, tree, submodules=unpacked.submodules)
