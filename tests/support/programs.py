"""Programs that tests need and pip cannot install: from PATH, else from conda-forge."""

import os
import shutil
from pathlib import Path

from apex_build.core.errors import ApexBuildError
from apex_build.core.home import fill_once
from apex_build.toolchain.download.conda import create_prefix


class UnavailableError(Exception):
    """The program cannot be had here."""


def downloads_folder(default):
    """Where large downloads are kept from run to run."""
    return Path(os.environ.get("APEX_BUILD_TEST_DOWNLOADS") or default).absolute()


def find_program(name, package, downloads):
    """`downloads` is the folder to install into, unless $APEX_BUILD_TEST_DOWNLOADS names one."""
    prefix = downloads_folder(downloads) / package

    def fetch(folder):
        log = folder.with_suffix(".log")
        create_prefix(folder, [package], offline=False, log=log, purpose=package)

    try:
        return shutil.which(name) or str(fill_once(prefix, fetch) / "bin" / name)
    except ApexBuildError as error:
        raise UnavailableError(f"{package} could not be installed: {error}") from error
