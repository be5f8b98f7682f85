"""Time the fast engine on one tree, cold and warm, beside the reference engine or another release.

    python benchmarks/engines.py [TREE] [--python PATH] [--second-python PATH] [--release PATH]

Without TREE it takes the bundled sample. Times are of the whole command, verification included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from critical_path import report
from same_kernels import compare

from apex_build.cli.outcome import table
from apex_build.core.tables import SAMPLE
from apex_build.source import content

TOOL = (sys.executable, "-m", "apex_build")
# Groups the files as a larger machine would, and still runs no more than --jobs compilers.
WITH_WIDTH = """
import runpy
from apex_build.builder import jobs
jobs.size_jobs = lambda count: jobs.Jobs(count, {cores}, "--jobs", count, None)
runpy.run_module("apex_build", run_name="__main__")
"""


@dataclass(frozen=True)
class Timing:
    case: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the largest single process
    result: dict


def timed(case: str, options: list[str], home: Path, tool: Sequence[str] = TOOL) -> Timing:
    command = [*tool, "-q", "--json", "--out", str(home / "dist")]
    env = {**os.environ, "APEX_BUILD_HOME": str(home), "APEX_BUILD_CACHE": ""}
    started = time.monotonic()
    with subprocess.Popen([*command, *options], env=env, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{case} failed")
    seconds, cpu_seconds = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(f"{case}: {seconds:.0f} s, {cpu_seconds:.0f} CPU-seconds", file=sys.stderr)
    return Timing(case, seconds, cpu_seconds, usage.ru_maxrss * 1024, json.loads(output))


def measure(args: argparse.Namespace, folder: Path) -> None:
    tree, home = folder / "tree", folder / "fast"
    content.Tree(args.tree).copy(tree)
    common = ["--source", str(tree), "--jobs", str(args.jobs)]
    second = [*common, "--arch", args.arch, "--python", args.second_python]
    common += ["--python", args.python]
    first, shared = [*common, "--arch", args.arch], ["--cache", str(folder / "shared")]
    others, wide = [], None
    if not args.no_reference:
        others.append(timed("reference", [*first, "--engine", "reference"], folder / "reference"))
    if args.release:
        tool = [args.release, "-I", "-m", "apex_build"]
        others.append(timed("other release, cold", first, folder / "release", tool))
    ours = [cold := timed("cold", [*first, *shared], home)]
    ours.append(
        timed("one more architecture", [*common, "--arch", f"{args.arch};{args.more}"], home)
    )
    ours.append(timed("a subset of those", [*common, "--arch", args.more, "--rebuild"], home))
    if args.second_python:
        options = [*second, *shared]
        ours.append(timed("another Python, from the shared cache", options, folder / "other"))
    for number, name in enumerate(args.edit or ["csrc/multi_tensor_adam.cu"]):
        with (tree / name).open("a") as file:
            file.write(f"\nint edited_by_the_benchmark_{number}() {{ return 0; }}\n")
        ours.append(timed(f"{Path(name).name} edited", first, home))
    if args.cores:
        tool = [sys.executable, "-c", WITH_WIDTH.format(cores=args.cores)]
        wide = timed(f"cold, in units for {args.cores} cores", first, folder / "wide", tool)

    columns = ("case", "seconds", "of cold", "CPU-seconds", "units compiled", "peak GB")
    print(table(columns, [row(each, cold) for each in [*others, *ours, *filter(None, [wide])]]))
    for timing in filter(None, (cold, wide)):
        print(f"{timing.case}: {report(Path(timing.result['log']))}")
    if not args.no_reference:
        wheels = (Path(timing.result["wheel"]) for timing in (others[0], cold))
        kernels, functions, differences = compare(*wheels, args.python)
        print(f"{kernels} kernels and {functions} functions compared: {len(differences)} differ")


def row(timing: Timing, cold: Timing) -> tuple[str, ...]:
    return (
        timing.case,
        f"{timing.seconds:.0f}",
        f"{timing.seconds / cold.seconds:.0%}",
        f"{timing.cpu_seconds:.0f}",
        str(timing.result["compiled"]),
        f"{timing.peak_bytes / 1e9:.1f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tree", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with torch")
    parser.add_argument("--second-python", help="another Python version, with the same torch")
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--more", default="8.0", help="the architecture to add")
    parser.add_argument("--release", help="an interpreter that has another release of apex-build")
    parser.add_argument("--cores", type=int, help="also time the steps that this many cores get")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--edit", action="append", help="a .cu file to change; repeatable")
    parser.add_argument("--no-reference", action="store_true", help="time the fast engine only")
    with tempfile.TemporaryDirectory() as folder:
        measure(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
