"""Find the installed distributions that have a file compiled against torch, and their sources."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from apex_build.builder.install.installed import Install, install_at, listed_paths, top_level_names
from apex_build.builder.rebuild import Rebuild
from apex_build.builder.verification.elf import ELFError, needed_libraries
from apex_build.core.files import text_of
from apex_build.core.record import RECORD_NAME, Record
from apex_build.core.urls import without_secrets


@dataclass(frozen=True)
class Extension:
    install: Install
    files: tuple[Path, ...]

    @property
    def source(self) -> str | None:
        """What `apex-build install` takes for it, as far as its installer has recorded that."""
        install, origin = self.install, self.install.direct_url
        if install.checkout and install.checkout.is_dir():
            return str(install.checkout)
        if git := origin.get("vcs_info"):
            folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
            return f"git+{without_secrets(origin['url'])}@{git['commit_id']}{folder}"
        # PyPI takes no wheel with this tag, so the installer built it from the index's sdist.
        is_built = re.search(r"(?m)^Tag: .*-linux_", text_of(install.path / "WHEEL"))
        is_pips = text_of(install.path / "INSTALLER").strip() in ("pip", "uv")
        is_indexed = is_built and is_pips and not origin and "+" not in (install.version or "+")
        return f"{install.name}=={install.version}" if is_indexed else None


def record_of(install: Install) -> Record | None:
    """Return the build record, if apex-build built it."""
    with suppress(ValueError):
        return Record.from_json(json.loads(text_of(install.path / RECORD_NAME)))
    return None


def rebuild_of(install: Install) -> Rebuild | None:
    record = record_of(install)
    return (Rebuild.noted_in(install.path) or Rebuild.of(record)) if record else None


def find_extensions(folders: Iterable[Path], abi: str) -> Iterator[Extension]:
    """Yield those on the search path, but for apex. Of two with one name, Python uses the first."""
    seen = {"torch", "apex"}
    other_python = re.compile(rf"\.cp(?:ython-)?(?!{abi.removeprefix('cp')}-)\d")
    for install in map(install_at, (path for each in folders for path in sorted(each.glob("*.*")))):
        if install and install.name not in seen:
            files = (f for f in _compiled_files(install) if not other_python.search(f.name))
            if linked := tuple(filter(_links_torch, files)):
                seen.add(install.name)
                yield Extension(install, linked)


def _compiled_files(install: Install) -> list[Path]:
    files = [*install.path.rglob("*")] if install.kind == "egg" else listed_paths(install.path)
    if install.is_editable or not files:  # only the top-level names are listed
        root = install.checkout or install.path.parent
        for name in top_level_names(install.path):
            files += [*root.glob(f"{name}.*"), *root.glob(f"{name}/**/*")]
            files += root.glob(f"src/{name}/**/*")
    return sorted({file for file in files if file.suffix in (".so", ".pyd")})


def _links_torch(file: Path) -> bool:
    with suppress(OSError, ELFError):
        if file.suffix == ".pyd":
            return b"c10.dll" in file.read_bytes()
        return any(name.startswith(("libc10", "libtorch")) for name in needed_libraries(file))
    return False
