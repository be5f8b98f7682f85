"""Turns --source and --ref into a Source."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from apex_build.cache import Caches
from apex_build.core.errors import InputError
from apex_build.core.events import Note, notify
from apex_build.core.record import Record
from apex_build.core.spec import DIGEST_VERSION, ChosenRevision, Revision
from apex_build.core.tables import SAMPLE
from apex_build.core.urls import HOW_TO_WRITE, MISTYPED, is_mistyped, redact, without_secrets
from apex_build.source import extras, snapshot
from apex_build.source.checkout import Checkout
from apex_build.source.content import Tree
from apex_build.source.git import RemoteUnavailableError, Repository
from apex_build.source.remote import Remote, usable
from apex_build.source.requirement import split_subdirectory, with_subdirectory

_URL = re.compile(r"(https?|ssh|git|file)://.+|\w[\w.-]*@\w[\w.-]*:.+")
_UPWARDS = re.compile(rb"""(?:["'/]\.\.(?=["'/])(?:["'], *)?)+""")  # "../../a", or "..", ".."
_ARCHIVE = re.compile(r".*\.(zip|tgz|tar(\.\w+)?)")

Choose = Callable[[], ChosenRevision | None]


@dataclass(frozen=True)
class Source:
    """A revision whose digest is known, and whose files are fetched only when needed."""

    revision: Revision
    check_out: Callable[[], Checkout]
    # (repository, ref). The cache stores what this resolved to, for nodes without git.
    name: tuple[str, str] | None = None
    place: str | None = None  # a --source that finds it from any folder, without a login
    tree: Tree | None = None  # of a folder that is built as it is

    def has_same_extras(self, record: Record) -> bool:
        """Tell whether the build that made `record` would find here what it found then."""
        is_named = bool(self.revision.ref)  # a commit or an sdist, which need not be here
        is_commit = record.revision.commit == self.revision.commit and not record.revision.edited
        asked_git = extras.HISTORY in record.looked_for
        # A commit fixes its submodules, and has no ignored files. That spares a hit the network.
        is_fixed = not record.found or (is_commit and extras.EMPTY not in record.found.values())
        if is_named and not self.revision.commit:  # an sdist
            return not record.found
        if is_named and is_fixed and not asked_git:
            return True
        if self.tree and not asked_git and extras.BRANCH not in record.looked_for:
            # Its files alone tell, which spares a hit the runs of git that `check_out` takes.
            files = Checkout(self.revision, self.tree)
            return extras.find(files, record.looked_for) == record.found
        with suppress(RemoteUnavailableError):
            if asked_git and (fetch_history := self.check_out().fetch_history):
                fetch_history()
            return extras.find(self.check_out(), record.looked_for) == record.found
        return is_commit


@dataclass(frozen=True)
class Locator:
    name: str  # of the package
    default: str  # the source to take if none is given
    known_commits: Collection[str]
    require_tree: Callable[[Path, str], object]  # takes a folder, and its name in errors
    caches: Caches
    offline: bool
    cache_only: bool
    stands_alone: bool = False  # the package reads nothing around its folder
    subdirectory: str = ""  # of the source that is being located

    def locate(self, source: str | None, ref: str | None, choose: Choose) -> Source:
        """Find --source at --ref. `choose` is asked for a revision if a URL comes without one."""
        source, subdirectory = split_subdirectory(self.default if source is None else source)
        if subdirectory and self.stands_alone:
            cause = f"The source of {self.name} cannot have #subdirectory=."
            raise InputError("source-missing", cause, "Give that folder of a clone.")
        found = replace(self, subdirectory=subdirectory)._locate(source, ref, choose)
        return replace(found, place=found.place and with_subdirectory(found.place, subdirectory))

    def _locate(self, source: str, ref: str | None, choose: Choose) -> Source:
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
        source = self.default if source is None else source
        path = Path(os.path.expanduser(source))
        if not os.path.exists(path):
            return None
        with suppress(RemoteUnavailableError):
            if path.is_dir() and (repository := Repository.of(path.resolve())):
                work = _own_work(repository, _working_tree(path.resolve())[0])
                return (
                    work and f"{source} has {work}, so it is built as it is, unless --ref is given."
                )
        return f"{source} has no history that git can read, so it is built as it is."

    def _from_folder(self, given: Path) -> Source:
        self._require_package(given, str(given))
        folder = (given / self.subdirectory).resolve()
        top = folder if self.stands_alone else _top_of(folder, given.resolve())
        tree, repository = _working_tree(top, "/".join(folder.relative_to(top).parts))
        revision = Revision(tree.digest(), "folder", digest_version=DIGEST_VERSION)
        revision = replace(revision, subdirectory=tree.subdirectory)

        def check_out() -> Checkout:
            if revision.digest == Tree(SAMPLE).digest():
                # A selftest's wheel has the real package's name, and must not pass for it.
                sample = f"apex-build's sample, not {self.name}"
                return Checkout(replace(revision, origin=sample), tree)
            if not (repository and (commit := repository.commit_of("HEAD"))):
                return Checkout(revision, tree)
            time, is_edited = repository.committed_at(commit), bool(tree.edits)
            at_head = replace(revision, commit=commit, committed_at=time, edited=is_edited)
            pins = repository.submodule_commits(commit) if tree.submodules else {}
            return Checkout(at_head, tree, repository, pins)

        return Source(revision, cache(check_out), place=str(given.absolute()), tree=tree)

    def from_repository(self, folder: Path, ref: str) -> Source:
        name, check_out = (folder.resolve().as_uri(), ref), cache(lambda: self._export(folder, ref))
        try:
            return Source(check_out().revision, check_out, name, str(folder.absolute()))
        except RemoteUnavailableError:
            if not (known := usable(self.caches.load_ref(*name), cache_only=self.cache_only)):
                raise
        notify(Note(f"There is no git here, so {ref} means what it did when last built."))
        return Source(self._within(known), check_out, place=str(folder.absolute()))

    def _export(self, folder: Path, ref: str) -> Checkout:
        if not (repository := Repository.of(folder.resolve())):
            cause = f"--ref needs a git repository, and {folder} is none."
            raise InputError("unknown-ref", cause, "Leave out --ref to build the folder as it is.")
        if not (commit := repository.commit_of(ref)):
            raise _unknown_ref(repository, ref, folder)
        checkout = snapshot.of_commit(repository, commit, "folder", ref)
        return self.checked(replace(checkout, clone=folder.resolve()), f"{folder} at {ref}")

    def _from_archive(self, archive: Path, ref: str | None) -> Source:
        if ref:
            raise InputError("unknown-ref", "An archive has no history.", "Leave out --ref.")
        checkout = self.checked(snapshot.of_archive(archive, "archive"), str(archive))
        return Source(checkout.revision, lambda: checkout, place=str(archive.absolute()))

    def _from_url(self, url: str, ref: str | None, choose: Choose) -> Source:
        remote = Remote(url, self.known_commits, self.caches, self.offline, self.cache_only)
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
            unknown = f"no known revision of {self.name} is in this repository"
            notify(Note(f"Using the default branch: {unknown}."))

        def check_out() -> Checkout:
            return self.checked(remote.check_out(revision.commit or "", revision.ref), remote.label)

        return Source(self._within(revision), cache(check_out), name, without_secrets(url))

    def checked(self, checkout: Checkout, label: str) -> Checkout:
        self._require_package(checkout.tree.folder, label)
        return replace(checkout, revision=self._within(checkout.revision))

    def _within(self, revision: Revision) -> Revision:
        return replace(revision, subdirectory=self.subdirectory)

    def _require_package(self, top: Path, label: str) -> None:
        if not (folder := top / self.subdirectory).is_dir():
            cause = f"{label} has no folder {self.subdirectory}."
            raise InputError("source-missing", cause, "Check the path after #subdirectory=.")
        self.require_tree(folder, with_subdirectory(label, self.subdirectory))


def _top_of(folder: Path, given: Path) -> Path:
    """Return the folder, at or above a package's own, in which its build may look for files."""
    with suppress(RemoteUnavailableError):
        if repository := Repository.tracking(folder):
            return repository.git_dir.parent
    if given in folder.parents:
        return given
    # Only the paths in setup.py are left to tell how far the project reaches.
    text = setup.read_bytes() if (setup := folder / "setup.py").is_file() else b""
    levels = max((path.count(b"..") for path in _UPWARDS.findall(text)), default=0)
    return [folder, *folder.parents][min(levels, len(folder.parents))]


def _working_tree(folder: Path, subdirectory: str = "") -> tuple[Tree, Repository | None]:
    """Return a folder with what git says of it, and its repository, if git can tell."""
    with suppress(RemoteUnavailableError):
        repository = Repository.tracking(folder)
        if repository and (status := repository.status(folder)) is not None:
            return Tree(folder, status=status, subdirectory=subdirectory), repository
    return Tree(folder, subdirectory=subdirectory), None


def _own_work(repository: Repository, tree: Tree) -> str | None:
    """Return what a build of another commit would leave out of a clone, if anything."""
    if tree.edits or not tree.submodules.keys().isdisjoint(tree.status or ()):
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
