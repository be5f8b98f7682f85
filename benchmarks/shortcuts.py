"""Build one tree cold with all of the fast engine's shortcuts, then with each switched off.

    python benchmarks/shortcuts.py [--only SHORTCUT]... [OPTIONS OF A BUILD]

Without options it takes the bundled sample. The last column is corrected for the machine's drift.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from engines import timed

from apex_build.cli.outcome import table
from apex_build.core.tables import SAMPLE

RUN = """
import runpy
from apex_build.builder.engines import fast
from apex_build.builder.engines.fast import units
from apex_build.builder.engines.fast.analysis import modes, slim_thrust
from apex_build.builder.engines.fast.nvcc import commands
from apex_build.builder.engines.fast.run import steps
{}
runpy.run_module("apex_build", run_name="__main__")
"""
SWITCHES = {
    "none": "",
    "joining": "modes.why_not_joined = lambda *_: iter(['switched off'])",
    "slim headers": "steps.slim_headers = lambda *_: {}",
    "thrust": "slim_thrust._MAY_NEED_IT = __import__('re').compile('')",
    "debug information": "units._DEBUG = ''",
    "precompiled header": "modes.find_pch_groups = lambda *_: {}",
    "borrowed flags": "fast.with_borrowed_flags = lambda files, *_: files",
    "large heap": "steps._LARGE_HEAP = ()",
    "phases": "commands._KNOWN_RELEASES = ()",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=SWITCHES)
    args, options = parser.parse_known_args()
    options = options or ["--source", str(SAMPLE), "--arch", "9.0"]
    timings = []
    for name in ["none", *(args.only or [*SWITCHES][1:])]:
        with tempfile.TemporaryDirectory() as home:
            tool = [sys.executable, "-c", RUN.format(SWITCHES[name])]
            timings.append(timed(name, options, Path(home), tool))
    base = timings[0]
    more = (f"{each.at_pace_of(base) / base.cpu_seconds - 1:+.0%}" for each in timings)
    rows = [
        (t.case, f"{t.seconds:.0f}", f"{t.cpu_seconds:.0f}", change)
        for t, change in zip(timings, more, strict=True)
    ]
    print(table(("switched off", "seconds", "CPU-seconds", "more, at equal pace"), rows))


if __name__ == "__main__":
    main()
