"""Which files make up a tree, their digest, and copying them. None of it needs git."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from apex_build.cache.storages.folder import is_cache_folder
from apex_build.core import home
from apex_build.core.errors import InputError

MAX_FILES = 50_000
MAX_BYTES = 2 * 10**9

# What builds, editors and operating systems leave behind.
_LITTER = re.compile(
    r"\..*|__pycache__|__MACOSX|Thumbs\.db|.*(\.(egg-info|pyc|so|pyd|o|whl|orig|rej|log)|~)"
)
# At the top, where users also keep logs and data, only what a setup.py may read counts.
_TOP_FILES = re.compile(r"\.gitmodules|(LICENSE|NOTICE|README|VERSION).*|.*\.(py|cfg|in|toml)")
_TOP_REQUIREMENTS = re.compile(r"(requirements.*|version|CMakeLists)\.txt")
_TOP_LITTER = {"build", "dist", "wheelhouse"}
_OTHER_USES: tuple[str, ...] = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def digest(tree: Path, submodules: Mapping[str, str] | None = None) -> str:
    """`submodules` are the commits of those that the tree refers to without holding them."""
    return _digest(((name, _content(tree / name)) for name in files(tree)), submodules or {})


def copy(tree: Path, destination: Path) -> str:
    """Return the digest of what was copied."""

    def copy_one(name: str) -> tuple[str, bytes]:
        data = _content(tree / name)
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        (destination / name).write_bytes(data)
        if os.access(tree / name, os.X_OK):
            (destination / name).chmod(0o755)
        return name, data

    return _digest(map(copy_one, files(tree)), {})


def files(tree: Path) -> list[str]:
    names, size = [], 0
    for path in _walk(tree, ()):
        names.append(path.relative_to(tree).as_posix())
        size += path.stat().st_size
        require_within_limits(len(names), size, str(tree))
    return sorted(names)


def require_within_limits(count: int, size: int, label: str) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            "source-too-large",
            f"{label} holds more than {MAX_FILES:,} files or {MAX_BYTES // 10**9} GB.",
            "Move other data out of it, or name a commit with --ref.",
        )


def submodule_paths(tree: Path) -> dict[str, str]:
    """Each submodule's path, with its URL."""
    listing = tree / ".gitmodules"
    text = listing.read_text(errors="replace") if listing.is_file() else ""
    sections = (
        dict(re.findall(r"^\s*(path|url)\s*=\s*(.*?)\s*$", section, re.MULTILINE))
        for section in text.split("[submodule")
    )
    found = {section["path"]: section.get("url", "") for section in sections if "path" in section}
    return {p: url for p, url in found.items() if not os.path.isabs(p) and ".." not in p}


def _digest(contents: Iterable[tuple[str, bytes]], submodules: Mapping[str, str]) -> str:
    total = hashlib.sha256(ascii(sorted(submodules.items())).encode())
    for name, data in contents:
        total.update(os.fsencode(name) + b"\0" + hashlib.sha256(data).digest())
    return total.hexdigest()


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above or (above and _has_another_use(real)):
        return
    for path in folder.iterdir():
        if path.is_dir():
            if not _LITTER.fullmatch(path.name) and (above or path.name not in _TOP_LITTER):
                yield from _walk(path, (*above, real))
        elif path.is_file() and _is_source(path.name, at_top=not above):
            yield path


def _has_another_use(folder: Path) -> bool:
    """Is this an environment or a cache? CI keeps them in the checkout, and they keep changing."""
    return (
        any((folder / marker).exists() for marker in _OTHER_USES)
        or folder == home.root().resolve()
        or is_cache_folder(folder)
    )


def _is_source(name: str, *, at_top: bool) -> bool:
    if at_top:
        return bool(_TOP_FILES.fullmatch(name) or _TOP_REQUIREMENTS.fullmatch(name))
    return not _LITTER.fullmatch(name)


def _content(path: Path) -> bytes:
    """With LF line ends, so that a checkout made on Windows is the same source."""
    data = path.read_bytes()
    return data if b"\0" in data else data.replace(b"\r\n", b"\n")
