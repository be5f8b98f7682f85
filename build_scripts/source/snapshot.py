"""Unpacks commits and archives into the tool's home, each only once."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from apex_build.core import home
from apex_build.core.files import file_sha256
from apex_build.core.spec import DIGEST_VERSION
from apex_build.source import content
from apex_build.source.git import Repository


@dataclass(frozen=True)
class Snapshot:
    tree: Path
    digest: str
    commit: str | None = None
    committed_at: int | None = None
    pins: dict[str, str] = field(default_factory=dict)  # each submodule's commit, by path
    repository: Repository | None = None


def of_commit(repository: Repository, commit: str) -> Snapshot:
    """Check a commit out. If that was done before, this needs no git."""

    def fill(tree: Path) -> dict[str, Any]:
        from apex_build.source.archive import require_links_inside

        repository.check_out(commit, tree)
        require_links_inside(tree, f"Commit {commit[:8]}")
        time, pins = repository.committed_at(commit), repository.submodule_commits(commit)
        return {"tree": tree.name, "commit": commit, "committed_at": time, "pins": pins}

    folder = repository.git_dir
    label = f"{home.label_of(folder.parent if folder.name == '.git' else folder)} {commit[:8]}"
    return Snapshot(**_unpacked(commit, label, fill), repository=repository)


def has_commit(commit: str) -> bool:
    return home.is_filled(_folder(commit))


def of_archive(archive: Path) -> Snapshot:
    def fill(tree: Path) -> dict[str, Any]:
        from apex_build.source.archive import top_folder, unpack

        unpack(archive, tree)
        return {"tree": top_folder(tree).relative_to(tree.parent).as_posix()}

    content.require_within_limits(1, archive.stat().st_size, str(archive))
    return Snapshot(**_unpacked(file_sha256(archive)[:40], archive.name, fill))


def _folder(name: str) -> Path:
    return home.area("sources") / f"{name}-v{DIGEST_VERSION}"


def _unpacked(name: str, label: str, fill: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    """Return the fields of a Snapshot. `fill` writes its files, and returns what it knows."""

    def fill_and_describe(folder: Path) -> None:
        home.set_label(folder, label)
        (folder / "tree").mkdir()
        facts = fill(folder / "tree")
        facts["digest"] = content.Tree(folder / facts["tree"], is_whole=True).digest()
        (folder / "snapshot.json").write_text(json.dumps(facts))

    folder = home.fill_once(_folder(name), fill_and_describe)
    facts = json.loads((folder / "snapshot.json").read_text())
    return {**facts, "tree": folder / facts["tree"]}
