"""Reads commits out of git repositories, and keeps a mirror of each remote one."""

import difflib
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import home, process
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.urls import hide_login, redact
from apex_build.source.git_login import login_attempts, without_login

_CONNECT_SECONDS = 20
_DEFAULT_BRANCH = "refs/default-branch"
_SETTINGS = (
    *(
        "core.autocrlf=false",
        "core.quotePath=false",
        "core.splitIndex=false",
        "gc.auto=0",
        "maintenance.auto=false",
    ),
    "init.defaultRefFormat=files",  # Mirror.has reads them
)
_STALL_LIMITS = ("http.lowSpeedLimit=1000", "http.lowSpeedTime=60")
# Like --unshallow, but no error if another process has just done the same.
_UNSHALLOW = "--depth=2147483647"
_REFUSED = re.compile(
    r"not found|not appear to be a git|Authentication|read Username|denied|error: 40[134]"
)


class RemoteUnavailableError(UnsupportedError):
    """A repository cannot be read: there is no git or no network, or --offline was given."""


def looks_like_commit(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{7,64}", ref))


def parse_ref(ref: str) -> str:
    if not ref or ref.startswith("-") or re.search(r"[\s:\x00-\x1f]|\.\.", ref):
        cause = f"{ref!r} cannot be a ref."
        raise InputError("unknown-ref", cause, "Name a tag, branch or commit.")
    return ref


@dataclass(frozen=True)
class Repository:
    git_dir: Path

    @classmethod
    def of(cls, folder: Path) -> "Repository | None":
        """Return the repository whose top is `folder`. One that encloses it does not count."""
        if (folder / ".git").exists():
            return cls(folder / ".git")
        is_bare = (folder / "objects").is_dir() and (folder / "HEAD").is_file()
        return cls(folder) if is_bare else None

    @classmethod
    def tracking(cls, folder: Path) -> "Repository | None":
        """Return the repository that tracks the setup.py in `folder`, which may enclose it."""
        top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
        if not top:
            return None
        found = cls(top / ".git")
        is_tracked = top == folder or found.run_in(folder, "ls-files", "setup.py").output.strip()
        return found if is_tracked else None

    def run(self, *arguments: str | Path, **env: str) -> process.Completed:
        return _git(f"--git-dir={self.git_dir}", *arguments, env=env)

    def run_in(self, folder: Path, *arguments: str | Path) -> process.Completed:
        """Run git in a folder of this repository's working tree, without writing to it."""
        places = "-C", folder, f"--work-tree={self.git_dir.parent}"
        return self.run(*places, "--no-optional-locks", *arguments)

    def status(self, folder: Path) -> dict[str, str] | None:
        """Return the two letters that `git status` has for each path below `folder`."""
        options = "--porcelain", "-z", "--no-renames", "-unormal", "--ignored=matching"
        listed = self.run_in(folder, "status", *options, ".")
        rows = re.findall(r"(?:^|(?<=[\0\n]))([ A-Z?!]{2}) ([^\0]+?)/?\0", listed.output)
        prefix = "".join(f"{part}/" for part in folder.relative_to(self.git_dir.parent).parts)
        return {name.removeprefix(prefix): state for state, name in rows} if listed.ok else None

    @property
    def branch(self) -> str:
        """The ref that is checked out, or "" if HEAD is detached."""
        found = self.run("symbolic-ref", "-q", "HEAD")
        return found.tail(1)[0] if found.ok else ""

    def history_digest(self, commit: str) -> str:
        """Hash what `git describe` and its kin can tell of a commit."""
        tags = self.run("tag", "--merged", commit, "--format=%(refname) %(objectname)").output
        return hashlib.sha256(f"{commit} {self.is_shallow} {tags}".encode()).hexdigest()

    def commit_of(self, ref: str) -> str | None:
        """Resolve a ref. A branch or tag wins over an abbreviated commit that is spelt the same."""
        names = [ref, f"origin/{ref}"]
        if re.fullmatch(r"[0-9a-fA-F]{4,39}", ref):
            names = [f"refs/{kind}/{ref}" for kind in ("tags", "heads", "remotes/origin")] + [ref]
        for name in names:
            found = self.run("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
            if found.ok:
                return found.output.split()[-1]
        return None

    def committed_at(self, commit: str) -> int:
        shown = self.run("log", "-1", "--format=%ct", "--no-show-signature", commit, "--")
        return int(shown.output.split()[-1])  # a warning may come first

    def submodule_commits(self, commit: str) -> dict[str, str]:
        listing = self.run("ls-tree", "-r", "-d", commit).output
        return {path: pin for pin, path in re.findall(r"(?m)^160000 commit (\w+)\t(.*)$", listing)}

    def check_out(self, commit: str, destination: Path) -> None:
        """Write a commit's files as a clone would. `git archive` drops and rewrites some."""
        index = destination.with_suffix(".index")
        command = f"--work-tree={destination}", "-c", "core.sparseCheckout=false", "read-tree"
        options = "--no-recurse-submodules", "--reset", "-u"
        done = self.run(*command, *options, commit, GIT_INDEX_FILE=str(index))
        if not done.ok:
            cause, fix = f"git cannot read commit {commit}.", "Fetch it, or clone again."
            raise UnsupportedError("git-failed", cause, fix, done.tail(3))
        index.unlink()

    @property
    def is_shallow(self) -> bool:
        return self.run("rev-parse", "--is-shallow-repository").output.split()[-1:] == ["true"]

    def unknown_ref(self, ref: str, origin: str, advice: str) -> InputError:
        listed = self.run("for-each-ref", "--format=%(refname:short)", "refs/tags", "refs/heads")
        near = difflib.get_close_matches(ref, listed.output.split(), n=1)
        guess = f"Did you mean {near[0]}? " if near else ""
        cause = f"{origin} has no tag, branch or commit {ref!r}."
        return InputError("unknown-ref", cause, guess + advice)


@dataclass(frozen=True)
class Mirror:
    """A bare local copy of a remote repository. Its URL may hold a token, so is never stored."""

    url: str

    @property
    def repository(self) -> Repository:
        name = hashlib.sha256(os.fsencode(redact(self.url))).hexdigest()[:16]
        return Repository(home.area("mirrors") / name)

    @property
    def label(self) -> str:
        """Return the URL for messages. The user of `user@host:path` might be a token."""
        return re.sub(r"^(?!git@)[\w.-]+@", "", redact(self.url))

    def has(self, name: str) -> bool:
        """Tell, without git, whether the last update brought a ref such as refs/heads/main."""
        folder = self.repository.git_dir
        with suppress(FileNotFoundError):
            if name in (folder / "packed-refs").read_text(errors="replace").split():
                return True
        return (folder / name).is_file()

    def commit_of(self, ref: str) -> str | None:
        """Resolve a ref as of the last update."""
        if not home.is_filled(self.repository.git_dir):
            return None
        home.mark_used(self.repository.git_dir)
        return self.repository.commit_of(_DEFAULT_BRANCH if ref == "HEAD" else ref)

    def fixed_commit_of(self, ref: str) -> str | None:
        """Resolve `ref` only if it is a tag or a commit, which cannot have moved."""
        is_commit = looks_like_commit(ref) and (len(ref) >= 40 or not self.has(f"refs/heads/{ref}"))
        return self.commit_of(ref if is_commit else f"refs/tags/{ref}")

    def update(self, ref: str) -> bool:
        """Fetch all branches and tags, and `ref`. Return whether their history is complete."""
        heads = self._run(
            "ls-remote", "--", without_login(self.url), "HEAD", timeout=_CONNECT_SECONDS
        )
        everything = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        depth = _UNSHALLOW if self._shallow_commits() else "--update-shallow"
        try:
            self._fetch(*everything, options=["--prune", depth])
        except RemoteUnavailableError:  # it answered just now, but may lack part of its history
            self._fetch(*everything, options=["--prune", "--depth=1"])
        if "\tHEAD" in heads and self.commit_of("HEAD") not in heads.split():
            self._fetch(f"+HEAD:{_DEFAULT_BRANCH}", options=["--no-prune", "--update-shallow"])
        roots = self.repository.run("rev-list", "--max-parents=0", "--branches", "--tags").output
        is_complete = self._shallow_commits().isdisjoint(roots.split())
        # These may be on no branch, like a pull request, which can also have moved.
        if ref.startswith(("refs/", "pull/")) or (len(ref) == 40 and not self.commit_of(ref)):
            self.fetch_one(ref)
        return is_complete

    def fetch_one(self, ref: str) -> None:
        name = f"refs/pins/{ref}" if looks_like_commit(ref) else f"refs/{ref.removeprefix('refs/')}"
        with suppress(InputError, RemoteUnavailableError):  # the caller sees that it is missing
            self._fetch(f"+{ref}:{name}", options=["--no-prune", "--depth=1"])

    def _shallow_commits(self) -> set[str]:
        """Return the commits whose parents were not fetched."""
        try:
            return set((self.repository.git_dir / "shallow").read_text().split())
        except FileNotFoundError:
            return set()

    def _fetch(self, *refspecs: str, options: Sequence[str]) -> None:
        """Fetch into the mirror. Prune only with wildcards: git deletes a ref fetched as HEAD."""
        folder = home.fill_once(self.repository.git_dir, self._create)
        with home.locked(folder):
            url = without_login(self.url)
            self._run(f"--git-dir={folder}", "fetch", "-q", *options, "--", url, *refspecs)
            (folder / "FETCH_HEAD").unlink(missing_ok=True)  # it repeats the URL

    def _create(self, folder: Path) -> None:
        self._run("init", "-q", "--bare", folder)

    def _run(self, *arguments: str | Path, timeout: float | None = None) -> str:
        for env in login_attempts(self.url):
            completed = _git(*arguments, timeout=timeout, env=env)
            if completed.ok:
                return completed.output
            if not _REFUSED.search(completed.output):
                break
        url, evidence = (
            self.label,
            tuple(hide_login(redact(line), self.url) for line in completed.tail(3)),
        )
        if completed.timed_out:
            evidence += (f"git timed out: there was no answer in {timeout} s.",)
        if _REFUSED.search(completed.output):
            fix = "Check the URL, and that `git ls-remote` can read it without a password prompt."
            raise InputError("source-refused", f"git cannot read {url}.", fix, evidence)
        fix = "Check the network and proxy, or give --source a local folder or archive."
        raise RemoteUnavailableError("no-network", f"{url} cannot be reached.", fix, evidence)


def _git(
    *arguments: str | Path, timeout: float | None = None, env: Mapping[str, str] = {}
) -> process.Completed:
    settings = [word for setting in (*_SETTINGS, *_STALL_LIMITS) for word in ("-c", setting)]
    env = {
        # Inside a git hook, these would point at the user's own repository.
        **{k: v for k, v in os.environ.items() if not re.match("GIT_(DIR|WORK|INDEX|OBJECT)", k)},
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",  # `ext::` would run a command
        "LC_ALL": "C",
        **env,
    }
    completed = process.run(["git", *settings, *arguments], env=env, timeout=timeout)
    if completed.status == process.NOT_STARTED:
        fix = "Install git, or give --source a folder or archive and no --ref."
        raise RemoteUnavailableError("git-missing", "This needs git, which is not on PATH.", fix)
    return completed
