"""Changes site-packages completely or not at all, even if the process is killed.

A transaction has a folder of its own in site-packages, which holds:

    stage/    where an installer may write
    new/      what is to move into site-packages
    old/      what has moved out of it
    journal   the names in new/ and old/; while it exists, the moves are to be undone

The caller holds the lock of site-packages.
"""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.install.conflicts import sign_of_checkout
from apex_build.builder.install.installed import link_target, listed_files, record_hash
from apex_build.core.events import Caution, Note, notify
from apex_build.core.files import atomic_write

KEPT = ".apex-build-kept"
_PREFIX = ".apex-build-transaction-"


@dataclass(frozen=True)
class Transaction:
    folder: Path

    @property
    def stage(self) -> Path:
        return self.folder / "stage"

    def commit(self, outgoing: Sequence[Path], staged: Path | None = None) -> None:
        """Move `outgoing` out of site-packages, and the contents of `staged` into it."""
        site, new, old = self.folder.parent, self.folder / "new", self.folder / "old"
        incoming = [*_entries(staged, site, set(outgoing))] if staged else []
        # Metadata leaves first and arrives last, so it never describes half a package.
        incoming.sort(key=lambda path: path.suffix in (".dist-info", ".egg-info"))
        leaving = [path for path in dict.fromkeys([*outgoing, *incoming]) if os.path.lexists(path)]
        journal = {
            "new": [str(path.relative_to(site)) for path in incoming],
            "old": [str(path.relative_to(site)) for path in leaving],
            "metadata": [path.name for path in site.glob("apex-*.dist-info")],
        }
        if staged:
            staged.rename(new)
        with atomic_write(self.folder / "journal") as partial:
            partial.write_text(json.dumps(journal))
        for name in journal["old"]:
            _move(site / name, old / name)
        for name in journal["new"]:
            (new / name).rename(site / name)
        (self.folder / "journal").unlink()

    def close(self) -> None:
        """Undo an unfinished commit, then remove the folder. It may be killed and run again."""
        site = self.folder.parent
        if (self.folder / "journal").exists():
            self._roll_back()
        _remove_from_easy_install(site, self.folder / "old")
        for side in ("new", "old"):
            kept = site / KEPT / f"{self.folder.name.removeprefix(_PREFIX)}-{side}"
            if (self.folder / side).exists():
                _delete_installed_files(self.folder / side)
                if delete_empty_folders(self.folder / side):
                    kept.parent.mkdir(exist_ok=True)
                    (self.folder / side).rename(kept)
            if kept.exists():
                notify(Caution(_describe_kept(kept)))
        # An installer that outlived a killed run may still be writing to the stage.
        shutil.rmtree(self.folder, ignore_errors=True)

    def _roll_back(self) -> None:
        site, new, old = self.folder.parent, self.folder / "new", self.folder / "old"
        journal = json.loads((self.folder / "journal").read_text())
        known = {*journal["metadata"], *journal["new"]}
        is_reinstalled = any(path.name not in known for path in site.glob("apex-*.dist-info"))
        # What somebody has put there since the kill stays.
        if not (is_reinstalled or sign_of_checkout(site / "apex")):
            for name in reversed(journal["new"]):
                if not os.path.lexists(new / name):
                    _move(site / name, new / name)
            for name in reversed(journal["old"]):
                _move(old / name, site / name)
            notify(Note(f"Undid an unfinished install into {site}."))
        (self.folder / "journal").unlink()


@contextmanager
def begin(site: Path) -> Iterator[Transaction]:
    # The name is new each time: a killed run's installer may still write under the old one.
    transaction = Transaction(site / f"{_PREFIX}{uuid.uuid4().hex[:8]}")
    try:
        transaction.stage.mkdir(parents=True)
        yield transaction
    finally:
        transaction.close()


def recover(site: Path) -> None:
    """Close the transactions that killed runs left."""
    for folder in site.glob(f"{_PREFIX}*"):
        Transaction(folder).close()


def _entries(staged: Path, into: Path, outgoing: Collection[Path]) -> Iterator[Path]:
    """Yield where the contents of `staged` go. A folder that stays is added to, not replaced."""
    for entry in sorted(staged.iterdir()):
        place = into / entry.name
        if is_folder(entry) and is_folder(place) and place not in outgoing:
            yield from _entries(entry, place, outgoing)
        else:
            yield place


def _move(source: Path, destination: Path) -> None:
    """Move what exists of `source`, overwriting nothing. Swapping the arguments undoes it."""
    if not os.path.lexists(source):
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(destination):
        try:
            source.rename(destination)
        except OSError as error:
            # overlayfs cannot rename a folder that comes from a container's image.
            if error.errno != errno.EXDEV or not is_folder(source):
                raise
            destination.mkdir()
            shutil.copymode(source, destination)
    if is_folder(source) and is_folder(destination):
        for entry in sorted(source.iterdir()):
            _move(entry, destination / entry.name)
        if not any(source.iterdir()):
            source.rmdir()


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _delete_installed_files(folder: Path) -> None:
    """Delete what an installer can be shown to have written: not what was added or edited."""
    for cache in [*folder.rglob("__pycache__")]:
        for file in cache.glob("*.pyc") if is_folder(cache) else ():
            file.unlink()
    for metadata in [*folder.glob("*.*-info"), *folder.glob("*.egg-link")]:
        for file, digest in listed_files(metadata).items():
            is_listed = metadata not in file.parents and file.is_file() and not file.is_symlink()
            with suppress(PermissionError):
                if is_listed and digest in ("", record_hash(file)):
                    file.unlink()
        # In one step, since half a RECORD folder would be taken for somebody's files.
        metadata.rename(folder.parent / f"deleted-{folder.name}-{metadata.name}")


def delete_empty_folders(top: Path) -> bool:
    """Delete the empty folders under `top`, and `top` if empty. Return whether it is left."""
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    return top.exists()


def _describe_kept(kept: Path) -> str:
    files = (path for path in sorted(kept.rglob("*")) if not is_folder(path))
    first, *others = (str(path.relative_to(kept)) for path in files)
    what = f"{first} and {len(others)} more" if others else first
    return (
        f"Files that no installer lists, or that were edited, are kept in {kept}: {what}. "
        "Delete that folder if you do not need them."
    )


def _remove_from_easy_install(site: Path, old: Path) -> None:
    """Take the eggs and egg-links in `old` off the search path, unless another link needs them."""
    listing = (site / "easy-install.pth").resolve()
    gone = {(site / egg.name).resolve() for egg in old.glob("*.egg")}
    gone |= {link_target(link, site).resolve() for link in old.glob("*.egg-link")}
    gone -= {link_target(link, site).resolve() for link in site.glob("*.egg-link")}
    lines = listing.read_bytes().splitlines(keepends=True) if gone and listing.exists() else []
    kept = [line for line in lines if (site / os.fsdecode(line.strip())).resolve() not in gone]
    if kept != lines:
        with atomic_write(listing) as partial:
            partial.write_bytes(b"".join(kept))
            shutil.copymode(listing, partial)
