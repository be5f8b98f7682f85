"""Makes and inspects what `apex-build cache` lists and prunes."""

import os
import time

from apex_build.core import home
from support.records import make_spec, open_caches


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and ".locks" not in path.parts}


def age(days, *paths):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def keep(area, name, days=0):
    path = home.area(area) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x" * 1024)
    age(days, path)
    return path


def cached_archs(cache):
    return [arch for arch in ("7.5", "8.0", "9.0") if open_caches(cache).find(make_spec(arch))]
