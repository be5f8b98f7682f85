"""Changes an environment completely or not at all, even if the process is killed.

A transaction has a folder of its own in site-packages, which holds:

    stage/    where an installer may write
    new/      what is to move into site-packages
    old/      what has moved out of it
    journal   the names in new/ and old/; while it exists, the moves are to be undone

A file outside site-packages, such as ../../../bin/tool, is held as 3-levels-up/bin/tool.
The caller holds the lock of site-packages.
"""

import errno
import filecmp
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.install.conflicts import sign_of_checkout
from apex_build.builder.install.installed import (
    install_at,
    is_outside,
    link_target,
    listed_files,
    locate,
    read_listing,
    record_hash,
)
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.files import atomic_write, is_real_file, is_real_folder

KEPT = ".apex-build-kept"
_PREFIX = ".apex-build-transaction-"
_LEVELS_UP = "-levels-up"


@dataclass(frozen=True)
class Transaction:
    folder: Path

    @property
    def stage(self) -> Path:
        return self.folder / "stage"

    def commit(self, outgoing: Sequence[Path], staged: Path | None = None) -> None:
        """Move `outgoing` out, and move in the contents of `staged` and what its RECORDs list."""
        site, new, old = self.folder.parent, self.folder / "new", self.folder / "old"
        incoming = [*_entries(staged, site, set(outgoing))] if staged else []
        if staged:
            listed = [name for found in staged.glob("*.dist-info") for name in read_listing(found)]
            files = {name: locate(staged, name) for name in filter(is_outside, listed)}
            staged.rename(new)
            for name, file in files.items():
                if self.stage in file.parents and file.exists():
                    _move(file, _held(new, name))
                    incoming.append(locate(site, name))
        # Metadata leaves first and arrives last, so it never describes half a package.
        incoming.sort(key=lambda path: path.suffix in (".dist-info", ".egg-info"))
        leaving = [path for path in dict.fromkeys([*outgoing, *incoming]) if os.path.lexists(path)]
        journal = {
            "new": [os.path.relpath(path, site) for path in incoming],
            "old": [os.path.relpath(path, site) for path in leaving],
            "metadata": [path.name for path in site.glob("*.dist-info")],
        }
        with atomic_write(self.folder / "journal") as partial:
            partial.write_text(json.dumps(journal))
        try:
            for name in journal["old"]:
                _move(locate(site, name), _held(old, name))
            for name in journal["new"]:
                _move(_held(new, name), locate(site, name))
        except OSError as error:
            raise ApexBuildError(
                "install-failed",
                f"--install cannot replace {locate(site, name)}: {error.strerror}.",
                "The old version is put back. Remove the cause, and run this again.",
            ) from error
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
                _delete_emptied_folders(site, self.folder / side)
                _delete_installed_files(self.folder / side)
                if _delete_empty_folders(self.folder / side):
                    kept.parent.mkdir(exist_ok=True)
                    (self.folder / side).rename(kept)
            if kept.exists():
                notify(Caution(_describe_kept(kept)))
        # An installer that outlived a killed run may still be writing to the stage.
        shutil.rmtree(self.folder, ignore_errors=True)

    def _roll_back(self) -> None:
        site, new, old = self.folder.parent, self.folder / "new", self.folder / "old"
        journal = json.loads((self.folder / "journal").read_text())
        # What somebody has put there since the kill stays.
        if not self._has_changed_since(journal):
            for name in reversed(journal["new"]):
                place, held = locate(site, name), _held(new, name)
                is_vacated = name not in journal["old"] or os.path.lexists(_held(old, name))
                if not os.path.lexists(held) or (is_vacated and _is_copy(place, held)):
                    _move(place, held)
            for name in reversed(journal["old"]):
                _move(_held(old, name), locate(site, name))
            for name in {*journal["new"], *journal["old"]}:
                for path in (locate(site, name), _held(new, name), _held(old, name)):
                    if os.path.lexists(_partial(path)):
                        _partial(path).unlink()
            notify(Note(f"Undid an unfinished install into {site}."))
        (self.folder / "journal").unlink()

    def _has_changed_since(self, journal: dict[str, list[str]]) -> bool:
        """Return whether another version was installed, or a checkout put in a package's place."""
        site, names = self.folder.parent, {*journal["new"], *journal["old"]}
        ours = [*filter(None, (install_at(site / name) for name in names))]
        for other in filter(None, map(install_at, site.glob("*.dist-info"))):
            is_new = other.path.name not in (*journal["metadata"], *names)
            if is_new and any(other.name == install.name for install in ours):
                return True
        sides = (site, self.folder / "new", self.folder / "old")
        listings = (read_listing(side / install.path.name) for install in ours for side in sides)
        listed = {site / name for listing in listings for name in listing}
        return any(sign_of_checkout(locate(site, name), listed) for name in names)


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
        if is_real_folder(entry) and place.is_dir() and place not in outgoing:
            yield from _entries(entry, place, outgoing)
        else:
            yield place


def _held(side: Path, name: str) -> Path:
    """Return where new/ or old/ holds the file with this path from site-packages."""
    parts = Path(name).parts
    levels = parts.count(os.pardir)
    return side.joinpath(f"{levels}{_LEVELS_UP}", *parts[levels:]) if levels else side / name


def _move(source: Path, destination: Path) -> None:
    """Move what exists of `source`, overwriting nothing. Swapping the arguments undoes it."""
    if not os.path.lexists(source):
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(destination):
        try:
            source.rename(destination)
        except OSError as error:
            # overlayfs cannot rename a folder that comes from a container's image, and bin/ may
            # be on another file system than site-packages.
            if error.errno != errno.EXDEV:
                raise
            if is_real_folder(source):
                destination.mkdir()
                shutil.copymode(source, destination)
            else:
                shutil.copy2(source, _partial(destination), follow_symlinks=False)
                _partial(destination).rename(destination)
                source.unlink()
    elif _is_copy(source, destination):  # a move between file systems was killed
        source.unlink()
    if is_real_folder(source) and is_real_folder(destination):
        for entry in sorted(source.iterdir()):
            _move(entry, destination / entry.name)
        if not any(source.iterdir()):
            source.rmdir()


def _partial(file: Path) -> Path:
    return file.with_name(f".{file.name}.apex-build-partial")


def _is_copy(one: Path, other: Path) -> bool:
    return is_real_file(one) and is_real_file(other) and filecmp.cmp(one, other, shallow=False)


def _delete_emptied_folders(site: Path, side: Path) -> None:
    """Delete the folders that the moves into `side` left empty, which Python would import."""
    for folder, _, _ in os.walk(side, topdown=False):
        if parts := Path(folder).relative_to(side).parts:
            levels, is_up, _ = parts[0].partition(_LEVELS_UP)
            top = [os.pardir] * int(levels) if is_up and levels.isdigit() else parts[:1]
            place = locate(site, os.path.join(*top, *parts[1:]))
            with suppress(OSError):
                if place.resolve() == site.resolve() / os.path.relpath(place, site) or is_up:
                    place.rmdir()


def _delete_installed_files(folder: Path) -> None:
    """Delete what an installer can be shown to have written: not what was added or edited."""
    for cache in [*folder.rglob("__pycache__")]:
        for file in cache.glob("*.pyc") if is_real_folder(cache) else ():
            file.unlink()
    for metadata in [*folder.glob("*.*-info"), *folder.glob("*.egg-link")]:
        listing = read_listing(metadata).items()
        outside = {
            _held(folder, name): digest for name, digest in listing if digest and is_outside(name)
        }
        for file, digest in (listed_files(metadata) | outside).items():
            is_listed = metadata not in file.parents and is_real_file(file)
            with suppress(PermissionError):
                if is_listed and digest in ("", record_hash(file)):
                    file.unlink()
        # In one step, since half a RECORD folder would be taken for somebody's files.
        metadata.rename(folder.parent / f"deleted-{folder.name}-{metadata.name}")


def _delete_empty_folders(top: Path) -> bool:
    """Delete the empty folders under `top`, and `top` if empty. Return whether it is left."""
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    return top.exists()


def _describe_kept(kept: Path) -> str:
    files = (path for path in sorted(kept.rglob("*")) if not is_real_folder(path))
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
