"""Unpacks commits and archives into the tool's home, each only once."""

import json
from dataclasses import dataclass
from pathlib import Path

from apex_build.core import home
from apex_build.core.files import file_sha256
from apex_build.source import content
from apex_build.source.git import Repository, looks_like_commit


@dataclass(frozen=True)
class Snapshot:
    tree: Path
    digest: str
    committed_at: int | None
    submodules: dict[str, str]  # path -> commit


def of_commit(repository: Repository, commit: str) -> Snapshot:
    def fill(folder: Path) -> None:
        repository.export(commit, folder / "tree")
        pins = repository.submodule_commits(commit)
        _write_info(folder, folder / "tree", repository.committed_at(commit), pins)

    return _read(home.fill_once(home.area("sources") / commit, fill))


def existing(commit: str) -> Snapshot | None:
    """Return the snapshot of a commit that was unpacked before. This needs no git."""
    folder = home.area("sources") / commit
    if not (looks_like_commit(commit) and home.is_filled(folder)):
        return None
    home.mark_used(folder)
    return _read(folder)


def of_archive(archive: Path) -> Snapshot:
    def fill(folder: Path) -> None:
        from apex_build.source.archive import top_folder, unpack

        (folder / "tree").mkdir()
        unpack(archive, folder / "tree")
        _write_info(folder, top_folder(folder / "tree"), None, {})

    content.require_within_limits(1, archive.stat().st_size, str(archive))
    name = file_sha256(archive)[:40]
    return _read(home.fill_once(home.area("sources") / name, fill))


def _write_info(folder: Path, tree: Path, committed_at: int | None, pins: dict[str, str]) -> None:
    info = {
        "tree": tree.relative_to(folder).as_posix(),
        "digest": content.digest(tree, pins),
        "committed_at": committed_at,
        "submodules": pins,
    }
    (folder / "snapshot.json").write_text(json.dumps(info))


def _read(folder: Path) -> Snapshot:
    info = json.loads((folder / "snapshot.json").read_text())
    return Snapshot(**{**info, "tree": folder / info["tree"]})
