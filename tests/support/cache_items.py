"""Makes and inspects what `apex-build cache` lists and prunes."""

import hashlib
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
    """Make an item of about 1 KiB in the home, as a build does."""
    if area == "logs":
        file = path = home.new_log()
    elif area == "objects":
        path = home.area(area) / hashlib.sha256(name.encode()).hexdigest()
        path.mkdir(parents=True)
        file = path / f"{'0' * 16}.o"
    else:
        path = home.fill_once(home.area(area) / name, lambda _: None)
        file = path / "file"
    file.write_bytes(b"$ " * 512)
    age(days, path)
    return path


def plant(folder, *names):
    """Write a user's files."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def contents(folder):
    """Return each file's bytes and each link's target."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file()) and ".locks" not in path.parts
    }


def cached_archs(cache):
    return [arch for arch in ("7.5", "8.0", "9.0") if open_caches(cache).find(make_spec(arch))]
