"""Gives the copy of a source a repository, for a setup.py that takes its version from git."""

import re
import shutil
from pathlib import Path

from apex_build.core.events import Caution, notify
from apex_build.core.files import text_of
from apex_build.source.checkout import Checkout
from apex_build.source.git import RemoteUnavailableError, Repository

_NAMES_AT_ONCE = 200  # on one command line


def attach(checkout: Checkout, copy: Path) -> None:
    """Make `copy` a checkout of the source's commit, which only reads the source's objects.

    git sees only those edits that it sees in the source, and so none of the rules' repairs.
    """
    source, commit = checkout.repository, checkout.revision.commit
    if not (source and commit and source.commit_of(commit)):
        return
    ours = Repository(git_dir := copy / ".git")
    hashes = ["--object-format=sha256"] * (len(commit) == 64)
    ours.run_in(copy, "init", "-q", "--template=", *hashes)
    shared = source.git_dir.parent / source.run("rev-parse", "--git-common-dir").tail(1)[0]
    (git_dir / "objects/info/alternates").write_bytes(bytes(shared / "objects"))
    if (shared / "shallow").exists():
        shutil.copy(shared / "shallow", git_dir)
    refs = source.run(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/heads"
    )
    (git_dir / "packed-refs").write_text(refs.output, "utf-8", newline="\n")
    (git_dir / "HEAD").write_text(commit)
    if checkout.tree.status is not None:
        _mirror_working_tree(source, checkout, ours)
    ours.run_in(copy, "read-tree", "HEAD")
    status = checkout.tree.status or {}
    for name in (name for name in status if status[name][0] == "A"):
        ours.run_in(copy, "update-index", "--add", "--", name)
    ours.run_in(copy, "update-index", "-q", "--refresh")
    differing = ours.run_in(copy, "diff-files", "--name-only", "-z").output.split("\0")[:-1]
    hidden = sorted({*differing} - status.keys())
    for start in range(0, len(hidden), _NAMES_AT_ONCE):
        ours.run_in(
            copy, "update-index", "--assume-unchanged", "--", *hidden[start:][:_NAMES_AT_ONCE]
        )
    # Submodules come as extras, so a `git submodule update` has nothing to do.
    for name in re.findall(r'\[submodule "(.*)"\]', text_of(copy / ".gitmodules")):
        ours.run("config", f"submodule.{name}.update", "none")


def is_behind(checkout: Checkout, copy: Path, *, is_compiled: bool) -> bool:
    """Fetch the history of a URL's commit, and tell whether `copy` was attached without it.

    `download` cannot foresee what runs after the compiling, so then no network is no error.
    """
    source, commit = checkout.repository, checkout.revision.commit
    if not (checkout.fetch_history and source and commit):
        return False
    try:
        checkout.fetch_history()
    except RemoteUnavailableError:
        if not is_compiled:
            raise
        notify(Caution("The build ran git or another program without the source's history."))
        return False
    return Repository(copy / ".git").history_digest(commit) != source.history_digest(commit)


def _mirror_working_tree(source: Repository, checkout: Checkout, ours: Repository) -> None:
    """Take over the branch that is checked out, and stand in for a subfolder of the repository."""
    if branch := source.branch:
        ours.run("symbolic-ref", "HEAD", branch)
    if subfolder := "/".join(checkout.tree.folder.relative_to(source.git_dir.parent).parts):
        ours.run("replace", "HEAD^{tree}", f"HEAD:{subfolder}")
