"""`--patch FILE`: the user's own diffs, applied after the rules."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import process
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.text import encoding_of

MAX_BYTES = 20 * 10**6
_IS_DIFF = re.compile(rb"^(diff --git |--- .*\n\+\+\+ )", re.MULTILINE)
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
# Only where no file's content can be: within a changed line, such codes are part of the change.
_IS_COLOURED = re.compile(rb"^(diff --git .*)?\x1b\[[0-9;]*m", re.MULTILINE)
_NAMES = re.compile(rb'^--- "?([^\t\n]*).*\n\+\+\+ "?([^\t\n]*)', re.MULTILINE)
_PREFIXED = re.compile(rb'^(diff --git "?a/|--- "?a/|\+\+\+ "?b/)', re.MULTILINE)


@dataclass(frozen=True)
class UserPatch:
    path: Path
    diff: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.diff).hexdigest()

    @property
    def paths(self) -> set[str]:
        """The paths that the diff names, with and without a leading folder."""
        names = _names(self.diff)
        return names | {name.partition("/")[2] for name in names if "/" in name}

    def files_in(self, tree: Path) -> set[str]:
        return {name for name in self.paths if os.path.isfile(tree / name)}


def read(path: Path) -> UserPatch:
    """Read a diff, with line feeds for its line ends. Raise InputError if it is none."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _unusable(path, f"cannot be read: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise _unusable(path, f"is larger than {MAX_BYTES // 10**6} MB")
    try:  # surrogateescape keeps the bytes of a diff that is not Unicode
        diff = data.decode(encoding_of(data), "surrogateescape").encode(errors="surrogateescape")
    except UnicodeError as error:
        raise _unusable(path, f"is damaged: {error}") from error
    if _IS_COLOURED.search(diff):
        diff = _COLOUR.sub(b"", diff)
    diff = re.sub(rb"\r{1,2}\n", b"\n", diff) if b"\n" in diff else diff.replace(b"\r", b"\n")
    if not _IS_DIFF.search(diff):
        raise _unusable(path, "is not a unified diff")
    return UserPatch(path, diff if diff.endswith(b"\n") else diff + b"\n")


def apply(patch: UserPatch, tree: Path) -> None:
    """Apply a diff with git, except to hidden folders that the tree lacks, such as .github/."""
    tops = {name.partition("/")[0] for name in patch.paths if re.match(r"\.\w[\w.-]*/", name)}
    skipped = [f"--exclude={top}/*" for top in tops if not (tree / top).exists()]
    copy = tree.parent / "user.patch"
    copy.write_bytes(patch.diff)
    likely, other = (0, 1) if _names_start_in(tree, patch.diff) else (1, 0)
    first = _git_apply(copy, tree, likely, skipped)
    if first.status == process.NOT_STARTED:
        raise UnsupportedError("git-missing", "--patch needs git.", "Install git.")
    # With git's own prefixes there is no doubt, and a second try could create a folder `b`.
    certain = _PREFIXED.search(patch.diff)
    if not first.ok and (certain or not _git_apply(copy, tree, other, skipped).ok):
        raise InputError(
            "patch-failed",
            f"{patch.path} does not apply to this revision, as it is after the rules.",
            "Make the diff against a checkout on which `apex-build patch` has run. "
            "If a rule now makes the same change, leave the patch out.",
            first.tail(4),
        )


def _names(diff: bytes) -> set[str]:
    return {os.fsdecode(name) for pair in _NAMES.findall(diff) for name in pair} - {"/dev/null"}


def _names_start_in(tree: Path, diff: bytes) -> bool:
    """Return whether the diff's paths start at `tree`, with no folder such as `a/` before them."""
    folders = {name.partition("/")[0] for name in _names(diff) if "/" in name}
    return not _PREFIXED.search(diff) and all((tree / name).is_dir() for name in folders)


def _git_apply(diff: Path, tree: Path, depth: int, options: list[str]) -> process.Completed:
    env = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    # Below another repository, git would skip every file and report success.
    env |= {"GIT_CEILING_DIRECTORIES": str(tree.parent), "LC_ALL": "C"}
    command = ["git", "apply", f"-p{depth}", *options, str(diff)]
    exact = process.run(command, cwd=tree, env=env)
    # The diff was read with LF, and the files may have CRLF.
    return exact if exact.ok else process.run([*command, "--ignore-whitespace"], cwd=tree, env=env)


def _unusable(path: Path, fault: str) -> InputError:
    return InputError("patch-invalid", f"--patch {path} {fault}.", "Give the output of `git diff`.")
