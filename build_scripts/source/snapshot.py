"""Unpacks commits and archives into the tool's home, each only once."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from apex_build.core import home
from apex_build.core.files import file_sha256
from apex_build.core.spec import DIGEST_VERSION, Revision
from apex_build.source import content
from apex_build.source.checkout import Checkout
from apex_build.source.git import Repository


def of_commit(repository: Repository, commit: str, origin: str, ref: str | None = None) -> Checkout:
    """Check a commit out. If that was done before, this needs no git."""

    def fill(tree: Path) -> dict[str, Any]:
        from apex_build.source.archive import require_links_inside

        repository.check_out(commit, tree)
        require_links_inside(tree, f"Commit {commit[:8]}")
        time, pins = repository.committed_at(commit), repository.submodule_commits(commit)
        return {"tree": tree.name, "commit": commit, "committed_at": time, "pins": pins}

    folder = repository.git_dir
    label = f"{home.label_of(folder.parent if folder.name == '.git' else folder)} {commit[:8]}"
    return replace(_unpacked(commit, label, fill, origin, ref), repository=repository)


def has_commit(commit: str) -> bool:
    return home.is_filled(_folder(commit))


def of_archive(archive: Path, origin: str, ref: str | None = None) -> Checkout:
    def fill(tree: Path) -> dict[str, Any]:
        from apex_build.source.archive import top_folder, unpack

        unpack(archive, tree)
        return {"tree": top_folder(tree).relative_to(tree.parent).as_posix()}

    content.require_within_limits(1, archive.stat().st_size, str(archive))
    return _unpacked(file_sha256(archive)[:40], archive.name, fill, origin, ref)


def _folder(name: str) -> Path:
    return home.area("sources") / f"{name}-v{DIGEST_VERSION}"


def _unpacked(
    name: str, label: str, fill: Callable[[Path], dict[str, Any]], origin: str, ref: str | None
) -> Checkout:
    """Return the snapshot of this name. `fill` writes its files, and returns what it knows."""

    def fill_and_describe(folder: Path) -> None:
        home.set_label(folder, label)
        (folder / "tree").mkdir()
        facts = fill(folder / "tree")
        facts["digest"] = content.Tree(folder / facts["tree"], is_whole=True).digest()
        (folder / "snapshot.json").write_text(json.dumps(facts))

    folder = home.fill_once(_folder(name), fill_and_describe)
    facts = json.loads((folder / "snapshot.json").read_text())
    commit, time = facts.get("commit"), facts.get("committed_at")
    revision = Revision(facts["digest"], origin, ref, commit, time, digest_version=DIGEST_VERSION)
    tree = content.Tree(folder / facts["tree"], is_whole=True)
    return Checkout(revision, tree, pins=facts.get("pins", {}))
