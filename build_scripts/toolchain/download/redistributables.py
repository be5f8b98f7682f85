"""Unpacks NVIDIA's redistributable archives of CUDA, checked against the release's manifest.

https://docs.nvidia.com/cuda/cuda-installation-guide-linux/#tarball-and-zip-archive-deliverables
"""

import hashlib
import json
import lzma
import os
import platform
import re
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from apex_build.core import web
from apex_build.core.errors import ApexBuildError, UnsupportedError
from apex_build.core.events import Progress, notify
from apex_build.core.stalls import UnreachableError
from apex_build.core.tables import table
from apex_build.core.urls import is_mistyped, is_url, redact
from apex_build.toolchain.download.download_errors import settings_error
from apex_build.toolchain.download.wheels import scratch_in

MIRROR = "APEX_BUILD_CUDA_MIRROR"
_NVIDIA = "https://developer.download.nvidia.com/compute/cuda/redist"
_MAX_MANIFEST_SIZE = 2**20
# Half of a math library's archive, and no extension links it.
_UNWANTED = re.compile(r"/lib(?!cudart)\w+_static\w*\.a$")


@dataclass(frozen=True)
class Archive:
    path: str  # under the mirror
    sha256: str
    size: int


def releases() -> dict[str, str]:
    """Map each CUDA release that is fetched this way, such as 11.7, to its manifest's version."""
    return dict(table("compilers")["redistributables"])


def find(release: str, components: Sequence[str], purpose: str) -> list[Archive]:
    """Look up components in the manifest. `a|b` is the first of those that it lists."""
    name = f"redistrib_{releases()[release]}.json"
    target = "linux-sbsa" if platform.machine() == "aarch64" else f"linux-{platform.machine()}"
    text = b""
    for chunk in _download(name, release, purpose):
        if len(text := text + chunk) > _MAX_MANIFEST_SIZE:
            break
    try:
        manifest = json.loads(text)
        return [_archive(manifest, names, target) for names in components]
    except LookupError as error:
        reason = f"{name} does not list {error.args[0]}"
        raise _error("package-missing", release, purpose, reason) from None
    except (AttributeError, TypeError, ValueError):
        raise _error("download-failed", release, purpose, f"{name} is no manifest") from None


def require_offered(release: str, components: Sequence[str], purpose: str) -> None:
    """Raise unless the mirror lists the components, and starts to send each of them."""
    for archive in find(release, components, purpose):
        next(_download(archive.path, release, purpose), None)


def _archive(manifest: Any, names: str, target: str) -> Archive:
    for name in names.split("|"):
        if file := manifest.get(name, {}).get(target):
            return Archive(str(file["relative_path"]), file["sha256"].lower(), int(file["size"]))
    raise LookupError(f"{names.partition('|')[0]} for {target}")


def install(folder: Path, release: str, components: Sequence[str], *, purpose: str) -> None:
    """Unpack the components over each other, which makes `folder` a toolkit."""
    archives = find(release, components, purpose)
    done, total = 0, sum(archive.size for archive in archives)
    with scratch_in(folder) as scratch:
        for archive in archives:
            digest, name = hashlib.sha256(), archive.path.rpartition("/")[2]
            with (scratch / "archive").open("wb") as file:
                for chunk in _download(archive.path, release, purpose):
                    digest.update(chunk)
                    done += file.write(chunk)
                    notify(Progress(done // 10**6, total // 10**6, "MB", (name,)))
                    if file.tell() > archive.size:
                        break
            if digest.hexdigest() != archive.sha256:
                reason = f"{name} does not have the hash that the manifest gives"
                raise _error("hash-mismatch", release, purpose, reason)
            try:
                _unpack(scratch / "archive", folder)
            except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
                reason = f"{name} cannot be unpacked: {str(error).splitlines()[0]}"
                raise _error("download-failed", release, purpose, reason) from None


def _unpack(archive: Path, folder: Path) -> None:
    """Unpack an archive without its top folder."""
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.10.12 and 3.11.4
        for member in tar:
            member.name = member.name.removeprefix("./").partition("/")[2]
            if member.islnk():
                member.linkname = member.linkname.removeprefix("./").partition("/")[2]
            if not member.isdir() and not _UNWANTED.search(member.name):
                tar.extract(member, folder)


def _mirror() -> str:
    named = os.environ.get(MIRROR) or _NVIDIA
    if is_mistyped(named):
        raise settings_error(MIRROR, "Set it to a URL or a folder.")
    return named if is_url(named) else Path(os.path.expanduser(named)).absolute().as_uri()


def _download(path: str, release: str, purpose: str) -> Iterator[bytes]:
    try:
        yield from web.download(_mirror(), path)
    except OSError as error:
        id = "no-network" if isinstance(error, UnreachableError) else "download-failed"
        id = "package-missing" if isinstance(error, FileNotFoundError) else id
        raise _error(id, release, purpose, f"{path}: {error}") from None


def _error(id: str, release: str, purpose: str, reason: str) -> ApexBuildError:
    return UnsupportedError(
        id,
        f"Cannot fetch {purpose} from {redact(_mirror())}: {reason}.",
        f"Set {MIRROR} to a URL, with its login, or a folder that has a copy of NVIDIA's "
        f"redistributable archives, or install CUDA {release} and name it with --cuda-home. "
        "--allow-cuda-minor-mismatch also tries the other CUDA 11 releases.",
    )
