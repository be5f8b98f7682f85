"""A wheel, unpacked for inspection."""

import json
import re
import zipfile
import zlib
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from wheel.wheelfile import WheelError, WheelFile

from apex_build.core.errors import UnsupportedError
from apex_build.core.record import RECORD_NAME, NewerFormatError, Record

MAX_BYTES = 10 * 10**9
_DAMAGE = (WheelError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, FileNotFoundError)
_FOR_AN_EXTRA = re.compile(r";.*\bextra\b")


class DamagedWheelError(Exception):
    pass


@dataclass(frozen=True)
class Unpacked:
    filename: str
    folder: Path
    record: Record | None  # None if apex-build did not make it
    requires: tuple[str, ...]
    modules: dict[str, Path]  # the extension modules, by import name


def unpack(wheel: Path, folder: Path) -> Unpacked:
    try:
        with WheelFile(wheel) as archive:
            _extract(archive, folder)
            info = folder / archive.dist_info_path
        headers = BytesHeaderParser().parsebytes((info / "METADATA").read_bytes())
        has_record = (info / RECORD_NAME).exists()
        record = (
            Record.from_json(json.loads((info / RECORD_NAME).read_bytes())) if has_record else None
        )
    except NewerFormatError as error:
        cause = f"A later apex-build made {wheel.name}: its {error}."
        raise UnsupportedError("newer-format", cause, "Upgrade apex-build.") from error
    except _DAMAGE as error:
        raise DamagedWheelError(str(error)) from error
    requires = tuple(r for r in headers.get_all("Requires-Dist", []) if not _FOR_AN_EXTRA.search(r))
    modules = _extension_modules(folder)
    if record and all(module.file for module in record.modules):  # other binaries are its data
        paths = {module.name: folder / str(module.file) for module in record.modules}
        held = set(folder.rglob("*"))
        modules = {name: path for name, path in sorted(paths.items()) if path in held}
    return Unpacked(wheel.name, folder, record, requires, modules)


def _extension_modules(folder: Path) -> dict[str, Path]:
    """Find the modules by import name. A library such as libfoo.so has no ABI tag, and is none."""
    binaries = sorted(path for path in folder.rglob("*") if path.suffix in (".so", ".pyd"))
    modules = (path for path in binaries if not re.fullmatch(r"lib[^.]*\.so", path.name))
    return {".".join(_without_tags(path).relative_to(folder).parts): path for path in modules}


def _without_tags(path: Path) -> Path:
    return path.with_name(path.name.partition(".")[0])


def _extract(archive: WheelFile, folder: Path) -> None:
    """Unpack the wheel. WheelFile checks each file against its hash in RECORD as it reads."""
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise DamagedWheelError(f"it unpacks to more than {MAX_BYTES // 10**9} GB")
    archive.extractall(folder)
    rows = archive.read(archive.record_path).decode().splitlines()
    listed = {row.rsplit(",", 2)[0].strip('"') for row in rows if row}
    if absent := sorted(listed - set(archive.namelist())):
        raise DamagedWheelError(f"RECORD lists {absent[0]}, which is not in it")
