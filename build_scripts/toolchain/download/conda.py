"""Installs conda-forge packages into a prefix, using the mirrors and proxy in .condarc."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from apex_build.core import process
from apex_build.core.errors import ApexBuildError
from apex_build.core.events import Note, Progress, notify
from apex_build.core.scratch import scratch
from apex_build.core.text import redact
from apex_build.toolchain.download import condarc
from apex_build.toolchain.download.download_errors import download_error, offline_error

_CACHE_BYTES = 10**9
_INSTALLER = Path(__file__).with_name("rattler_install.py")


def subdir() -> str | None:
    """Return conda's name for this platform, or None if we fetch nothing for it."""
    names = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
    return names.get(platform.machine()) if sys.platform == "linux" else None


def create_prefix(
    prefix: Path, specs: Sequence[str], *, deps: bool = True, offline: bool, log: Path, purpose: str
) -> None:
    """Install `specs` into `prefix`. rattler checks hashes and runs no package's scripts."""
    if offline:
        raise offline_error(purpose)

    def report_progress(line: str) -> None:
        if fetched := re.fullmatch(r"fetched (\d+) of (\d+) MB", line):
            notify(Progress(int(fetched[1]), int(fetched[2]), "MB"))

    settings = condarc.read_settings()
    errors: list[ApexBuildError] = []
    for url in condarc.mirrors(settings):
        if errors:
            notify(Note(f"{errors[-1].finding.cause} Trying the next mirror, {redact(url)}."))
        env = os.environ | condarc.network_variables(settings, url) | {"CHANNEL_URL": url}
        # rattler needs flock in its cache, which the prefix's filesystem may lack.
        with scratch(_CACHE_BYTES) as cache:
            result = process.run(
                [
                    sys.executable,
                    _INSTALLER,
                    prefix.absolute(),
                    cache,
                    *specs,
                    *["--no-deps"] * (not deps),
                ],
                env=env | {"TMPDIR": str(cache)},
                log=log,
                on_line=report_progress,
            )
        if result.ok:
            return
        if (error := download_error(result, purpose, log)).finding.id == "disk-full":
            raise error
        errors.append(error)
    raise errors[0]
