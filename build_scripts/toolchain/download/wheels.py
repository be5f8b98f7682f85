"""Unpacks wheels from the user's index into a plain folder, with the tool's own pip."""

import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from apex_build.core import process
from apex_build.core.events import Notify, Progress
from apex_build.core.text import redact
from apex_build.toolchain.download import indexes
from apex_build.toolchain.download.download_errors import download_error, offline_error

_UNPACKED = "unpacked"
_FLAGS = (
    "--only-binary=:all:",
    "--no-compile",
    "--no-input",
    "--no-warn-conflicts",
    "--disable-pip-version-check",
    "--progress-bar=off",
)


def install_into(
    folder: Path,
    requirements: Sequence[str],
    *,
    python: str | None = None,
    deps: bool = False,
    offline: bool,
    notify: Notify,
    log: Path,
    purpose: str,
) -> None:
    """Fill `folder`. pip checks each file against the hash that the index gives for it.

    `python`, such as "3.6", picks releases and ABI tags for that version. pip still evaluates the
    markers of dependencies for the tool's own Python, so name those that only `python` needs.
    `purpose` is a noun phrase for messages: "setuptools for Python 3.6".
    """
    if offline:
        raise offline_error(purpose)
    flags = [*([] if deps else ["--no-deps"]), *(_python_flags(python) if python else [])]
    with scratch_in(folder) as scratch:
        misfits: list[str] = []
        while True:
            on_line = _progress(len(requirements), notify)
            result = _pip_install(scratch, [*flags, "--", *requirements], misfits, log, on_line)
            if not result.ok:
                raise download_error(result, purpose, log)
            if not (found := _misfits(scratch / _UNPACKED, python)):
                return _move_contents(scratch / _UNPACKED, folder)
            misfits += found
            shutil.rmtree(scratch / _UNPACKED)


def _pip_install(
    scratch: Path,
    arguments: Sequence[str],
    constraints: Sequence[str],
    log: Path,
    on_line: Callable[[str], None],
) -> process.Completed:
    (scratch / "constraints.txt").write_text("\n".join(constraints), encoding="utf-8")
    files = (f"--target={_UNPACKED}", "--constraint=constraints.txt", "--log=debug.log")
    result = process.run(
        [sys.executable, "-m", "pip", "install", *_FLAGS, *files, *arguments],
        cwd=scratch,
        env=indexes.configured().pip_environment() | {"TMPDIR": str(scratch)},
        log=log,
        on_line=on_line,
    )
    return replace(result, output=_skipped_indexes(scratch / "debug.log") + result.output)


def _skipped_indexes(debug_log: Path) -> str:
    """pip treats an index that it cannot read as an empty one, and says why only in this file."""
    text = debug_log.read_text("utf-8", "replace") if debug_log.exists() else ""
    return redact("".join(re.findall(r"Could not fetch URL .*\n", text)))


def _misfits(folder: Path, python: str | None) -> list[str]:
    """Constraints against the releases in `folder` whose Requires-Python rules out `python`.

    With --no-deps pip takes the index's word for that, and folders and plain mirrors give none.
    """
    from importlib.metadata import distributions

    version = _newest_patch(python) if python else platform.python_version()
    return [
        f"{found.name}!={found.version}"
        for found in distributions(path=[str(folder)])
        for needs in found.metadata.get_all("Requires-Python") or ()
        if not SpecifierSet(needs).contains(version, prereleases=True)
    ]


def _move_contents(source: Path, target: Path) -> None:
    """Merge, since wheels of separate calls may share a folder such as `nvidia`."""
    for entry in source.iterdir():
        if (target / entry.name).is_dir():
            _move_contents(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A place for downloads on the disk whose space was checked, which goes when `folder` does."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fetch-", dir=folder, ignore_cleanup_errors=True) as scratch:
        yield Path(scratch).absolute()


def abi_tag(python: str) -> str:
    """CPython's ABI tag for "3.7", "3.12" or the free-threaded "3.13t"."""
    version = Version(python.removesuffix("t"))
    suffix = "t" if python.endswith("t") else ""
    if version < Version("3.8") and sys.platform != "win32":
        suffix = "m"
    return f"cp{version.major}{version.minor}{suffix}"


def _python_flags(python: str) -> list[str]:
    version = _newest_patch(python)
    return [f"--python-version={version}", "--implementation=cp", f"--abi={abi_tag(python)}"]


def _newest_patch(python: str) -> str:
    """pip reads "3.6" as 3.6.0, which many packages rule out and hardly anybody runs."""
    version = Version(python.removesuffix("t"))
    return f"{version.major}.{version.minor}.99"


def _progress(expected: int, notify: Notify) -> Callable[[str], None]:
    started: list[str] = []

    def on_line(line: str) -> None:
        if match := re.match(
            r"(?:Collecting |Processing (?:.*[/\\])?)([\w.-]+?)(?:-\d|[^\w.-]|$)", line
        ):
            total = max(expected, len(started) + 1)
            notify(Progress(len(started), total, "packages", running=(match[1],)))
            started.append(match[1])

    return on_line
