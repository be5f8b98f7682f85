"""The temporary folders that builds and checks work in."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apex_build.core import home
from apex_build.core.errors import UnsupportedError

SCRATCH_BYTES = 2 * 10**9
PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)


@contextmanager
def scratch(needed: int = SCRATCH_BYTES) -> Iterator[Path]:
    """Make a temporary folder with `needed` bytes free, and remove it afterwards."""
    places = [Path(place).resolve() for place in (tempfile.gettempdir(), "/tmp", "/var/tmp")]
    if not (parent := next(filter(_is_fit_for_scratch, places), None)):
        raise UnsupportedError(
            "scratch-unusable",
            f"Neither {places[0]} nor another temporary folder has a plain path and lets code run.",
            "Set TMPDIR to a folder that is not mounted noexec, with no spaces or $ in its path.",
        )
    home.require_space(parent, needed, "this step", "Set TMPDIR to a folder with more room.")
    with tempfile.TemporaryDirectory(prefix="apex-build-", dir=parent) as folder:
        yield Path(folder)


def _is_fit_for_scratch(folder: Path) -> bool:
    """Check for a plain path, which nvcc hands to a shell, and a mount that lets code run."""
    if sys.platform == "win32":
        return True
    is_plain = PLAIN_PATH.fullmatch(str(folder)) and os.access(folder, os.W_OK)
    return bool(is_plain) and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)
