"""How long a cache hit takes, against `python -c "import torch"` in the same target.

The options are a build's own. It is run once first, so that all later runs are hits.
Usage: python benchmarks/cache_hit.py --source APEX --arch 9.0 [--python PATH] ...
Exits with 1 if a hit takes more than half as long as the import.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from apex_build.toolchain.python.interpreter import find_interpreter

ROUNDS = 9
LIMIT = 0.5


def timed(command: list[str]) -> tuple[float, bytes]:
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--python")
    parser.add_argument("--source", required=True)
    args, options = parser.parse_known_args()
    python = str(find_interpreter(args.python).executable)
    hits, imports = [], []
    with tempfile.TemporaryDirectory() as out:
        build = [sys.executable, "-m", "apex_build", "--json", "--out", out, "--python", python]
        build += ["--source", args.source, *options]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        for _ in range(ROUNDS):  # in turns, so that other load falls on both alike
            seconds, output = timed(build)
            answer = json.loads(output)
            assert answer["cache"] == "hit", answer
            hits.append(seconds)
            imports.append(timed([python, "-c", "import torch"])[0])
        size = Path(answer["wheel"]).stat().st_size
    hit, torch = statistics.median(hits), statistics.median(imports)
    print(f"cache hit     {hit:.2f} s  (a wheel of {size / 1e6:.1f} MB)")
    print(f"import torch  {torch:.2f} s")
    print(f"ratio         {hit / torch:.2f}  (medians of {ROUNDS}; the limit is {LIMIT})")
    return int(hit > LIMIT * torch)


if __name__ == "__main__":
    sys.exit(main())
