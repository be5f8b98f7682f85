"""Reads commits out of git repositories, and keeps a mirror of each remote one."""

import difflib
import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import home, process
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.files import delete
from apex_build.core.urls import hide_login, redact
from apex_build.source.git_login import login_attempts, without_login

_CONNECT_SECONDS = 20
_DEFAULT_BRANCH = "refs/default-branch"
_SETTINGS = (
    "core.autocrlf=false",
    "core.quotePath=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "init.defaultRefFormat=files",  # Mirror.has reads them
    "http.lowSpeedLimit=1000",
    "http.lowSpeedTime=60",
)
# Like --unshallow, but no error if another process has just done the same.
_UNSHALLOW = "--depth=2147483647"
_ONE_COMMIT, _NEW_COMMITS = "--depth=1", "--update-shallow"
_EVERYTHING = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
# A mirror with this file has single commits only. Without it, it has all that the server gave.
_NO_HISTORY = "no-history"
_UNFINISHED = ("objects/**/tmp_*", "objects/**/*.temp", "FETCH_HEAD")  # the last repeats the URL
# An abbreviated commit, `v1-2-g1a2b3c4` or `main~2`, which only the history can resolve.
_IN_HISTORY = re.compile(r"(^|-g)[0-9a-fA-F]{4,}$|[~^@]")
_REFUSED = re.compile(
    r"not found|not appear to be a git|Authentication|read Username|denied|error: 40[134]"
)
_UNREACHED = re.compile(
    r"unable to (access 'http|connect|look up)|^ssh: |[Cc]onnection |curl \d+|timed out",
    re.MULTILINE,
)
_DAMAGED = re.compile(r"repository corruption|No space left|quota exceeded")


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
        return _unknown_ref(ref, listed.output.split(), origin, advice)


@dataclass(frozen=True)
class Mirror:
    """A bare local copy of a remote repository. Its URL may hold a token, so is never stored.

    It holds only the commits that were asked for, until something needs the history. From then on
    it follows every branch and tag.
    """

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
        """Tell, without git, whether an update has brought a ref such as refs/heads/main."""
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

    @property
    def lacks_history(self) -> bool:
        return (self.repository.git_dir / _NO_HISTORY).exists()

    def is_cut_short(self, commit: str) -> bool:
        """Tell whether any ancestors of a commit are missing."""
        roots = self.repository.run("rev-list", "--max-parents=0", commit).output.split()
        with suppress(FileNotFoundError):
            return bool({*roots} & {*(self.repository.git_dir / "shallow").read_text().split()})
        return False

    def update(self, ref: str, known_hash: str = "", *, with_history: bool = False) -> str | None:
        """Fetch `ref`, alone if the server allows that. Return its commit, or None if it has none.

        Servers take no abbreviated hash, so `known_hash` spells it out.
        """
        is_hash = looks_like_commit(ref) and len(ref) >= 40
        names = [ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}"]
        listed = self._listed(*names)
        name = ref if is_hash else next((each for each in names if each in listed), "")
        if not (name or _IN_HISTORY.search(ref)):
            return None
        self._change(lambda: self._bring(name or known_hash, with_history))
        return self.commit_of(name or ref)

    def unknown_ref(self, ref: str) -> InputError:
        names = (name.split("/", 2)[-1] for name in self._listed("refs/tags/*", "refs/heads/*"))
        return _unknown_ref(ref, [*names], self.label, "`git ls-remote` lists those that it has.")

    def _listed(self, *patterns: str) -> list[str]:
        """Ask the server for the names of its refs that match."""
        url = without_login(self.url)
        answer = self._run("ls-remote", "--", url, *patterns, timeout=_CONNECT_SECONDS)
        return re.findall(r"(?m)^\w+\t([^\s^]+)$", self._checked(answer).output)

    def _change(self, change: Callable[[], None]) -> None:
        """Call `change` with the mirror locked. A new mirror is kept only if that succeeds."""
        is_done = False

        def create(folder: Path) -> None:
            nonlocal is_done
            self._checked(_git("init", "-q", "--bare", "--template=", folder))
            (folder / _NO_HISTORY).touch()
            change()
            is_done = True

        folder = home.fill_once(self.repository.git_dir, create)
        with home.locked(folder):
            home.set_label(folder, re.sub(r"^\w+://|\.git$", "", self.label))
            if not is_done:
                change()

    def _bring(self, name: str, with_history: bool) -> None:
        """Fetch a full ref name or hash. Without one, or if the server declines, fetch all."""
        if name and self.lacks_history and not with_history:
            done = self._fetch_one(name, _ONE_COMMIT, "--no-tags")
            if done.ok or _DAMAGED.search(done.output):
                self._checked(done)
                return
        self._checked(self._fetch_history(name))
        (self.repository.git_dir / _NO_HISTORY).unlink(missing_ok=True)

    def _fetch_history(self, name: str) -> process.Completed:
        """Fetch every branch and tag, and `name`. A server that has lost objects gives less."""
        depth = _UNSHALLOW if self.repository.is_shallow else _NEW_COMMITS
        everything = self._fetch(["--prune", depth], *_EVERYTHING)
        is_hash = looks_like_commit(name)
        is_among = (
            self.repository.commit_of(name) if is_hash else re.match("refs/(heads|tags)/", name)
        )
        if (everything.ok and (is_among or not name)) or _UNREACHED.search(everything.output):
            return everything
        if name:
            done = self._fetch_one(name, depth)
            if _DAMAGED.search(done.output):
                return self._fetch_one(name, _ONE_COMMIT)
            if done.ok or not is_hash:
                return done
        if everything.ok:
            return everything  # the caller sees that the hash is missing
        tips = self._fetch(["--prune", _ONE_COMMIT], *_EVERYTHING)
        return tips if tips.ok else everything

    def _fetch_one(self, name: str, *options: str) -> process.Completed:
        local = f"refs/pins/{name}" if looks_like_commit(name) else name
        local = _DEFAULT_BRANCH if name == "HEAD" else local
        # Pruning would delete a ref that is fetched as HEAD.
        return self._fetch(["--no-prune", *options], f"+{name}:{local}")

    def _fetch(self, options: list[str], *refspecs: str) -> process.Completed:
        folder, url = self.repository.git_dir, without_login(self.url)
        try:
            return self._run(f"--git-dir={folder}", "fetch", "-q", *options, "--", url, *refspecs)
        finally:
            for path in [path for pattern in _UNFINISHED for path in folder.glob(pattern)]:
                delete(path)

    def _run(self, *arguments: str | Path, timeout: float | None = None) -> process.Completed:
        for env in login_attempts(self.url):
            completed = _git(*arguments, timeout=timeout, env=env)
            if completed.ok or not _REFUSED.search(completed.output):
                break
        return completed

    def _checked(self, completed: process.Completed) -> process.Completed:
        """Raise if git has failed, blaming the server's refusal, the network or git itself."""
        if completed.ok:
            return completed
        url, output = self.label, completed.output
        evidence = tuple(hide_login(redact(line), self.url) for line in completed.tail())
        if completed.timed_out:
            evidence += (f"git timed out: there was no answer in {_CONNECT_SECONDS} s.",)
        if _REFUSED.search(output):
            fix = "Check the URL, and that `git ls-remote` can read it without a password prompt."
            raise InputError("source-refused", f"git cannot read {url}.", fix, evidence)
        if completed.timed_out or _UNREACHED.search(output):
            fix = "Check the network and proxy, or give --source a local folder or archive."
            raise RemoteUnavailableError("no-network", f"{url} cannot be reached.", fix, evidence)
        fix = "Mend what git reports, or give --source a local clone or archive."
        raise UnsupportedError("git-failed", f"git failed to fetch from {url}.", fix, evidence)


def _unknown_ref(ref: str, names: list[str], origin: str, advice: str) -> InputError:
    near = difflib.get_close_matches(ref, names, n=1)
    guess = f"Did you mean {near[0]}? " if near else ""
    cause = f"{origin} has no tag, branch or commit {ref!r}."
    return InputError("unknown-ref", cause, guess + advice)


def _git(
    *arguments: str | Path, timeout: float | None = None, env: Mapping[str, str] = {}
) -> process.Completed:
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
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
