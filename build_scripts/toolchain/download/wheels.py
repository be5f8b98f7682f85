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

from apex_build.core import process
from apex_build.core.events import Progress, notify
from apex_build.core.files import text_of
from apex_build.core.target import abi_tag
from apex_build.toolchain.download import ask_pip, indexes
from apex_build.toolchain.download.download_errors import download_error, offline_error

_UNPACKED = "unpacked"
_PIP_INSTALL = (
    *(sys.executable, "-m", "pip", "install"),
    f"--target={_UNPACKED}",
    "--requirement=requirements.txt",  # not as arguments, since a URL may hold a password
    "--constraint=constraints.txt",
    "--log=debug.log",
    "--only-binary=:all:",
    "--no-compile",
    "--no-input",
    "--no-warn-conflicts",
    "--progress-bar=off",
)


def install_into(
    folder: Path,
    requirements: Sequence[str],
    *,
    python: str | None = None,
    deps: bool = False,
    offline: bool,
    log: Path,
    purpose: str,
) -> None:
    """Install `requirements` into `folder`. pip checks each file against the index's hash.

    `python`, such as "3.6", picks releases and ABI tags for that version. pip still evaluates the
    markers of dependencies for the tool's own Python, so name those that only `python` needs.
    `purpose` is a noun phrase for messages: "setuptools for Python 3.6".
    """
    if offline:
        raise offline_error(purpose)
    arguments = [] if deps else ["--no-deps"]
    version = platform.python_version()
    if python:
        # pip reads "3.6" as 3.6.0, which many packages rule out and hardly anybody runs.
        version = f"{python.removesuffix('t')}.99"
        arguments += [f"--python-version={version}", "--implementation=cp"]
        arguments += [f"--abi={abi_tag(python)}"]
    with scratch_in(folder) as scratch:
        env = ask_pip.pip_environment(indexes.read_settings()) | {"TMPDIR": str(scratch)}
        (scratch / "requirements.txt").write_text("\n".join(requirements), encoding="utf-8")
        excluded: list[str] = []
        while True:
            (scratch / "constraints.txt").write_text("\n".join(excluded), encoding="utf-8")
            command = [*_PIP_INSTALL, *arguments]
            on_line = _progress(len(requirements))
            result = process.run(command, cwd=scratch, env=env, log=log, on_line=on_line)
            if not result.ok:
                output = _unreachable_indexes(scratch / "debug.log") + result.output
                raise download_error(replace(result, output=output), purpose, log)
            if not (found := _incompatible_releases(scratch / _UNPACKED, version)):
                return _move_contents(scratch / _UNPACKED, folder)
            excluded += found
            shutil.rmtree(scratch / _UNPACKED)


def _unreachable_indexes(debug_log: Path) -> str:
    """Return pip's reasons for skipping indexes, which it writes only to its debug log."""
    return "".join(re.findall(r"Could not fetch URL .*\n", text_of(debug_log)))


def _incompatible_releases(folder: Path, python: str) -> list[str]:
    """Return constraints that exclude the releases in `folder` which do not support `python`.

    With --no-deps pip checks Requires-Python only in the index, and plain mirrors omit it.
    """
    from importlib.metadata import distributions

    return [
        f"{found.name}!={found.version}"
        for found in distributions(path=[str(folder)])
        for needs in found.metadata.get_all("Requires-Python") or ()
        if not SpecifierSet(needs).contains(python, prereleases=True)
    ]


def _move_contents(source: Path, target: Path) -> None:
    """Move all of `source` into `target`, merging folders such as `nvidia` that wheels share."""
    for entry in source.iterdir():
        if (target / entry.name).is_dir():
            _move_contents(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Make a temporary folder inside `folder`, on the disk whose free space was checked."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fetch-", dir=folder, ignore_cleanup_errors=True) as scratch:
        yield Path(scratch).absolute()


def _progress(expected: int) -> Callable[[str], None]:
    started: list[str] = []

    def on_line(line: str) -> None:
        if match := re.match(
            r"(?:Collecting |Processing (?:.*[/\\])?)([\w.-]+?)(?:-\d|[^\w.-]|$)", line
        ):
            total = max(expected, len(started) + 1)
            notify(Progress(len(started), total, "packages", running=(match[1],)))
            started.append(match[1])

    return on_line
