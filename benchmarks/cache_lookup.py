"""Measure whether a cache hit gets slower as the cache grows.

    python benchmarks/cache_lookup.py [--s3]

Times a whole hit (open, look up, copy, SHA-256) among 50 and among 5,000 entries, taking turns so
that both see the same load. The wheels are tiny, so that copying does not hide the lookup.
--s3 does the same on a SeaweedFS server on loopback, and counts the requests.
Exit status 1: a hit among 5,000 took more than twice as long, or made more requests.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from apex_build.cache import Entry, entries
from apex_build.cache.inventory import map_over
from apex_build.cache.storages.locations import open_storages
from apex_build.core import home
from apex_build.core.files import file_sha256
from support import s3
from support.records import CHECKS, REVISION, make_record, make_spec, make_wheel, open_caches

SIZES = (50, 5000)
ARCHS = ("7.5", "8.0", "8.6", "9.0", "10.0")  # so each bucket has five entries
ROUNDS = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--s3", action="store_true", help="also on S3; needs s3fs and SeaweedFS")
    with_s3 = parser.parse_args().s3
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        passed = compare(
            "folder", [fill(scratch / f"{size}", size, scratch) for size in SIZES], scratch
        )
        if with_s3:
            passed &= compare_on_s3(scratch)
    return 0 if passed else 1


def revision(number):
    return replace(REVISION, digest=f"{number:064x}")


def fill(location, size, scratch):
    """Store `size` entries, without the listings that only a web cache reads."""
    [storage] = open_storages([str(location)])

    def add(number):
        bucket, arch = divmod(number, len(ARCHS))
        record = make_record(ARCHS[arch], revision=revision(bucket))
        wheel = make_wheel(scratch / f"wheel-{number}", record)
        facts = wheel.name, file_sha256(wheel), wheel.stat().st_size, time.time()
        entry = Entry(record, CHECKS, *facts, storage.location)
        storage.write(entries.wheel_path(entry), wheel)
        storage.write(entries.entry_path(entry), entry.to_bytes())
        shutil.rmtree(wheel.parent)

    add(0)
    map_over(storage, add, range(1, size))
    return location


def time_a_hit(location, size, turn, scratch):
    spec = make_spec("9.0", revision=revision(turn * 7 % (size // len(ARCHS))))
    start = time.perf_counter()
    _, wheel = open_caches(location).fetch(spec, scratch / "dist")
    seconds = time.perf_counter() - start
    wheel.unlink()
    return seconds


def compare(title, locations, scratch):
    caches = list(zip(locations, SIZES, strict=True))
    rounds = [[time_a_hit(*cache, turn, scratch) for cache in caches] for turn in range(ROUNDS)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{title}: {small * 1000:.1f} ms among {SIZES[0]}, {large * 1000:.1f} ms among {SIZES[1]}:"
        f" {large / small:.2f} times as long (medians of {ROUNDS})"
    )
    return large <= 2 * small


def compare_on_s3(scratch):
    (scratch / "server").mkdir()
    with s3.seaweedfs(s3.find_weed(home.area("environments")), scratch / "server") as endpoint:
        os.environ.pop("AWS_PROFILE", None)
        os.environ.update(s3.client_environment(endpoint))
        locations = [fill(f"s3://{s3.BUCKET}/{size}", size, scratch) for size in SIZES]
        passed = compare("S3", locations, scratch)
        small, large = (count_requests(endpoint, location, scratch) for location in locations)
    print(f"S3: {small} requests among {SIZES[0]}, {large} among {SIZES[1]}")
    return passed and large <= small


def count_requests(endpoint, location, scratch):
    with s3.counting(endpoint) as (relay, requests):
        os.environ.update(s3.client_environment(relay))
        time_a_hit(location, SIZES[0], 0, scratch)
    return len(requests)


if __name__ == "__main__":
    sys.exit(main())
