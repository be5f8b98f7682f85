"""Measure what each of the fast engine's shortcuts saves in a cold build of one tree.

    python benchmarks/shortcuts.py [--only SHORTCUT]... [OPTIONS OF A BUILD]

Without options it takes the bundled sample. A large shortcut is switched off for a whole build. A
small one would be lost in the machine's drift, so the commands that it changes are run again in
pairs, with and without it, side by side.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from engines import Timing, timed

from apex_build.core.tables import SAMPLE

RUN = """
import runpy, tempfile
from apex_build.builder.engines import fast
from apex_build.builder.engines.fast.analysis import modes
from apex_build.builder.engines.fast.nvcc import commands
from apex_build.builder.engines.fast.run import graph, steps
tempfile.tempdir = {folder!r}
tempfile.TemporaryDirectory.cleanup = lambda folder: folder._finalizer.detach()
graph.Graph._clean_up = lambda *_: None  # the replayed commands read intermediate files
{switch}
runpy.run_module("apex_build", run_name="__main__")
"""
BUILT = {
    "joining": "modes.why_not_joined = lambda *_: iter(['switched off'])",
    "slim headers": "steps.slim_headers = lambda *_: {}",
    "borrowed flags": "fast.with_borrowed_flags = lambda files, *_: files",
    "phases": "commands._KNOWN_RELEASES = ()",
}


class Replay(NamedTuple):
    commands: str  # a pattern for those that the shortcut changes
    without: Callable[[str], str] = str
    removed: str = "nothing"  # a pattern for the files that it adds to the workspace


REPLAYED = {
    "debug information": Replay(r" -c \S+\.c(pp|c|xx) |c\+\+-header", lambda line: f"{line} -g"),
    "precompiled header": Replay(
        r"c\+\+-header|-fpch-deps", lambda line: re.sub(r".*c\+\+-header.*", "true", line), "*.gch"
    ),
    "thrust": Replay(
        r"^(?!ptxas|fatbinary).* units/(merged|slim)\S+(\.cu|\.ii|/host\.cpp) ", removed="complex.h"
    ),
}


def build(case: str, options: list[str], folder: Path) -> Timing:
    """Build cold, and keep the workspace in `folder`."""
    folder.mkdir()
    code = RUN.format(folder=str(folder), switch=BUILT.get(case, ""))
    return timed(case, options, folder / "home", [sys.executable, "-c", code])


def replayed_seconds(replay: Replay, log: Path, on: Path) -> float:
    """Return the CPU time that these commands of a build take more without the shortcut."""
    off = shutil.copytree(on, on.with_name("off"), symlinks=True)
    for path in [*(off / "units").rglob(replay.removed)]:
        path.unlink()
    programs = f"deps/cuda/bin:deps/cuda/nvvm/bin:{os.environ['PATH']}"
    env, seconds = {**os.environ, "PATH": programs}, 0.0
    for line in re.findall(r"(?m)^\$ (.*)", log.read_text()):
        if re.search(replay.commands, line):
            children = [
                subprocess.Popen(shlex.split(each), cwd=cwd, env=env, stderr=subprocess.DEVNULL)
                for each, cwd in ((line, on), (replay.without(line), off))
            ]
            (failed, ours), (failed_too, theirs) = map(cpu_seconds, children)
            if failed or failed_too:  # as for a file that fell back
                print(f"not counted, as it fails: ...{line[-100:]}")
            else:
                seconds += theirs - ours
    shutil.rmtree(off)
    return seconds


def cpu_seconds(child: subprocess.Popen) -> tuple[int, float]:
    _, status, usage = os.wait4(child.pid, 0)
    return status, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=[*REPLAYED, *BUILT])
    args, options = parser.parse_known_args()
    options = options or ["--source", str(SAMPLE), "--arch", "9.0"]
    with tempfile.TemporaryDirectory() as name:
        base = build("all shortcuts", options, Path(name, "all"))
        workspace = next(Path(name, "all").glob("*/units")).parent
        for number, case in enumerate(args.only or [*REPLAYED, *BUILT]):
            if case in BUILT:
                more = build(case, options, Path(name, str(number))).cpu_seconds - base.cpu_seconds
            else:
                more = replayed_seconds(REPLAYED[case], Path(base.result["log"]), workspace)
            print(f"without {case}: {more:+.0f} CPU-seconds, {more / base.cpu_seconds:+.0%}")


if __name__ == "__main__":
    main()
