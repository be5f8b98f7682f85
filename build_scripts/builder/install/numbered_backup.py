"""Restores the apex that the first release of apex-build had moved away when it was killed.

That release renamed files to 0, 1, 2... in one folder, and wrote their names nowhere. For each
install it moved the listed files in their order, then the folder `apex`, then the metadata folder.
So the names come from the install's own list of files, and from what the items hold.
"""

import os
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from apex_build.builder.install import transaction
from apex_build.builder.install.conflicts import sign_of_checkout
from apex_build.builder.install.installed import (
    find_installs,
    is_complete,
    read_listing,
    record_hash,
)
from apex_build.core.events import Caution, Note, notify

_BACKUP = ".apex-build-replaced"
_RECORD_ROW = re.compile(rb"^(apex-[^/\n]+\.dist-info)/RECORD,,", re.MULTILINE)
_METADATA_FILES = ("RECORD", "installed-files.txt", "top_level.txt", "PKG-INFO")


def recover(site: Path) -> None:
    """Put the backup back, unless a whole apex is installed. Keep what is not put back."""
    backup = site / _BACKUP
    if not backup.is_dir():
        return
    items = sorted(backup.iterdir(), key=lambda item: item.name.zfill(9))
    is_needless = items and any(map(is_complete, find_installs([site])))
    restored = [] if is_needless or not items else _restore(items, site)
    # In one step: half a backup must not be restored over the whole one.
    kept = site / transaction.KEPT / f"{uuid.uuid4().hex[:8]}-backup"
    kept.parent.mkdir(exist_ok=True)
    backup.rename(kept)
    for item in items:
        if item in restored or _is_bytecode(kept / item.name):
            _delete(kept / item.name)
    if transaction.delete_empty_folders(kept):
        cause = "A killed --install left files of the old apex that were not put back"
        notify(Caution(f"{cause}. They are in {kept}: delete it if you do not need them."))
    elif not any(kept.parent.iterdir()):
        kept.parent.rmdir()


def _restore(items: Sequence[Path], site: Path) -> list[Path]:
    """Copy the items that can be named to their places, and return them."""
    folders = {item: _folder_name(item, site) for item in items if not _is_file(item)}
    files = [item for item in items if _is_file(item) and not _is_bytecode(item)]
    with transaction.begin(site) as change:
        rows = _listed_rows(files, folders, site, change.stage)
        # Folders went last. If one did, what is in site-packages now is half of the new apex.
        rows = {name: rows[name] for name in rows if folders or not os.path.lexists(site / name)}
        names = {item: name for item, name in folders.items() if name}
        names |= _file_names(files, rows, site)
        staged = change.stage / "site"
        for item, name in names.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            if transaction.is_folder(item):
                shutil.copytree(item, staged / name, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(item, staged / name, follow_symlinks=False)
        if not names or (folders and sign_of_checkout(site / "apex")):
            return []
        unfinished = [p for p in site.glob("apex-*.dist-info") if not (p / "RECORD").exists()]
        change.commit([*unfinished, site / "apex"] if folders else [], staged)
    notify(Note(f"Put back files of the apex that a killed --install had moved to {_BACKUP}."))
    return list(names)


def _folder_name(item: Path, site: Path) -> str | None:
    """Name a folder or a link by what it holds. None if it has no files."""
    if item.is_symlink() or sign_of_checkout(item) or (item / "__init__.py").exists():
        return "apex"
    if (item / "EGG-INFO").exists():
        eggs = (Path(line).name for line in _search_path(site) if not (site / line).exists())
        return next((egg for egg in eggs if re.fullmatch(r"apex-.*\.egg", egg)), None)
    if any((item / name).exists() for name in _METADATA_FILES):
        return "apex.dist-info" if (item / "RECORD").exists() else "apex.egg-info"
    return "apex" if any(path.is_file() for path in item.rglob("*")) else None


def _listed_rows(
    files: Sequence[Path], folders: dict[Path, str | None], site: Path, scratch: Path
) -> dict[str, str]:
    """Return the old apex's listed files and their hashes, wherever its list is now."""
    rows: dict[str, str] = {}
    for file in files:
        if match := _RECORD_ROW.search(_head(file, 2**22)):
            shutil.copyfile(file, scratch / "RECORD")
            rows |= read_listing(scratch) | {f"{match[1].decode()}/RECORD": record_hash(file)}
    for folder, name in folders.items():
        rows |= read_listing(folder, name) if name != "apex" else {}
    for install in find_installs([site]):
        rows = read_listing(install.path) | rows
    return {name: digest for name, digest in rows.items() if not name.endswith(".pyc")}


def _file_names(files: Sequence[Path], rows: dict[str, str], site: Path) -> dict[Path, str]:
    """Name files by their hash. Edited and equal ones go by their order, if none is missing."""
    names, unused, links = {}, dict(rows), set(_search_path(site))
    hashes, counts = {file: record_hash(file) for file in files}, Counter(rows.values())

    def name_by_hash(file: Path) -> None:
        if name := next((name for name in unused if unused[name] == hashes[file]), None):
            names[file] = name
            del unused[name]

    for file in files:
        if counts[hashes[file]] == 1:
            name_by_hash(file)
        elif os.fsdecode(_head(file, 4096).partition(b"\n")[0].strip()) in links:
            names[file] = "apex.egg-link"
    rest = [file for file in files if file not in names]
    if not any(name.endswith(".so") for name in unused):  # modules that nothing listed
        rest = [file for file in rest if _head(file, 4) != b"\x7fELF"]
    if len(rest) == len(unused):
        return names | dict(zip(rest, unused, strict=True))
    for file in rest:
        name_by_hash(file)
    return names


def _search_path(site: Path) -> Iterator[str]:
    listing = site / "easy-install.pth"
    return filter(None, os.fsdecode(listing.read_bytes() if listing.exists() else b"").splitlines())


def _is_file(item: Path) -> bool:
    return item.is_file() and not item.is_symlink()


def _is_bytecode(item: Path) -> bool:
    return _is_file(item) and _head(item, 8)[2:] in (b"\r\n\0\0\0\0", b"\r\n\3\0\0\0")


def _head(file: Path, size: int) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def _delete(item: Path) -> None:
    if transaction.is_folder(item):
        shutil.rmtree(item)
    else:
        item.unlink()
