"""Time both engines on one tree, from empty caches, and compare what they built.

    python benchmarks/engines.py [TREE] [--python PATH] [--second-python PATH]

Without TREE it takes the bundled sample. Times are of the whole command, verification included.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from same_kernels import compare

from apex_build.cli.outcome import table
from apex_build.core.tables import SAMPLE
from apex_build.source import content


@dataclass(frozen=True)
class Timing:
    case: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the largest single process
    result: dict


def timed(case: str, options: list[str], home: Path) -> Timing:
    print(f"{case} ...", file=sys.stderr)
    command = [sys.executable, "-m", "apex_build", "-q", "--json", "--out", str(home / "dist")]
    env = {**os.environ, "APEX_BUILD_HOME": str(home), "APEX_BUILD_CACHE": ""}
    started = time.monotonic()
    with subprocess.Popen([*command, *options], env=env, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{case} failed")
    seconds, cpu_seconds = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return Timing(case, seconds, cpu_seconds, usage.ru_maxrss * 1024, json.loads(output))


def phases(log: Path) -> str:
    """Where the compilers' time went, by the `nvcc --time` rows in the fast engine's log."""
    lines = log.read_text().splitlines()
    rows = [row for row in csv.reader(lines, skipinitialspace=True) if row[-1:] == ["ms"]]
    seconds: dict[str, float] = {}
    for row in rows:
        name = re.sub(r"^\S*(\+\+|gcc)\S* \(", "host (", row[1].strip()).split(" (pre")[0]
        name = "preprocessing" if name == "host" else name
        seconds[name] = seconds.get(name, 0) + float(row[-2]) / 1000
    host_units = re.findall(r"\.cpp.*: status 0 after (\d+) s", "\n".join(lines))
    seconds["C++ files"] = sum(map(float, host_units))
    total = sum(seconds.values())
    shares = sorted(seconds.items(), key=lambda item: -item[1])
    return ", ".join(f"{name} {value / total:.0%}" for name, value in shares if value > total / 200)


def measure(args: argparse.Namespace, folder: Path) -> None:
    tree, home = folder / "tree", folder / "fast"
    content.copy(args.tree, tree)
    common = ["--source", str(tree), "--arch", args.arch, "--jobs", str(args.jobs)]
    first = [*common, "--python", args.python]
    timings = []
    if not args.no_reference:
        timings.append(timed("reference", [*first, "--engine", "reference"], folder / "reference"))
    timings.append(cold := timed("fast, cold", [*first, "--engine", "fast"], home))
    if args.second_python:
        timings.append(timed("second Python", [*common, "--python", args.second_python], home))
    for number, name in enumerate(args.edit or ["csrc/multi_tensor_adam.cu"]):
        with (tree / name).open("a") as file:
            file.write(f"\nint edited_by_the_benchmark_{number}() {{ return 0; }}\n")
        timings.append(timed(f"{Path(name).name} edited", first, home))

    columns = ("case", "seconds", "speed-up", "CPU-seconds", "compiler runs", "peak GB")
    print(table(columns, rows(timings)))
    print(f"compiler time, cold: {phases(Path(cold.result['log']))}")
    if not args.no_reference:
        wheels = (Path(timing.result["wheel"]) for timing in timings[:2])
        kernels, functions, differences = compare(*wheels, args.python)
        print(f"{kernels} kernels and {functions} functions compared: {len(differences)} differ")


def rows(timings: list[Timing]) -> list[tuple[str, ...]]:
    return [
        (
            timing.case,
            f"{timing.seconds:.0f}",
            f"{timings[0].seconds / timing.seconds:.1f}x",
            f"{timing.cpu_seconds:.0f}",
            str(timing.result["compiled"]),
            f"{timing.peak_bytes / 1e9:.1f}",
        )
        for timing in timings
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tree", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with torch")
    parser.add_argument("--second-python", help="another Python version, with the same torch")
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--edit", action="append", help="a .cu file to change; repeatable")
    parser.add_argument("--no-reference", action="store_true", help="time the fast engine only")
    with tempfile.TemporaryDirectory() as folder:
        measure(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
