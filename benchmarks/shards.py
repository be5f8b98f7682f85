"""Compare one cold build of a package with its shards, which run one after another.

    python benchmarks/shards.py [NAME[==VERSION]] [--shards 4] [--python PATH] [--arch 9.0]

The fixed cost of a run is that of a shard which finds all its steps in the cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from engines import TOOL, Timing, timed


def measure(options: list[str], count: int, folder: Path) -> None:
    home, shared = folder / "home", ["--cache", str(folder / "shared")]
    env = {**os.environ, "APEX_BUILD_HOME": str(home)}
    subprocess.run([*TOOL, "download", "-q", *options], env=env, check=True)

    def on_a_new_machine(case: str, *more: str) -> Timing:
        for name in ("objects", "wheels"):
            shutil.rmtree(home / name, ignore_errors=True)
        return timed(case, [*options, *more], home)

    whole = on_a_new_machine("one build")
    names = [f"{number}/{count}" for number in range(1, count + 1)]
    shards = [on_a_new_machine(f"shard {name}", *shared, "--shard", name) for name in names]
    fixed = on_a_new_machine("fixed cost", *shared, "--shard", names[0]).cpu_seconds
    last = on_a_new_machine("link and verify", *shared)

    own = [each.cpu_seconds - fixed for each in shards]
    together = (sum(own) + last.cpu_seconds - fixed) / (whole.cpu_seconds - fixed)
    side_by_side = max(each.seconds for each in shards) + last.seconds
    print(f"the slowest shard, of the mean: {max(own) / mean(own):.2f}")
    print(f"CPU time, of one build's: {together:.2f}")
    print(f"side by side: {side_by_side:.0f} s, where one build takes {whole.seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("package", nargs="?", default="mamba-ssm")
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with torch")
    parser.add_argument("--arch", default="9.0")
    args = parser.parse_args()
    options = ["--package", args.package, "--python", args.python, "--arch", args.arch]
    with tempfile.TemporaryDirectory() as folder:
        measure(options, args.shards, Path(folder))


if __name__ == "__main__":
    main()
