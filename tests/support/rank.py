"""One process of a job: gets its wheel as the pipeline does, with `make_wheel` for a compiler."""

import argparse
import hashlib
import itertools
import os
import resource
import signal
import sys
from pathlib import Path

from apex_build.cache import lease
from apex_build.core import heartbeat
from support.events import listen
from support.records import CHECKS, make_record, make_spec, make_wheel, open_caches

WHEEL_SIZE = 3 << 20


def main():
    args = parse()
    listen(lambda event: say(event.text))
    caches = open_caches(args.cache)
    out = args.work / "dist"
    if args.elsewhere:
        lease.pid_space = lambda: "another machine"
    heartbeat.EXPIRES_AFTER = args.expires_after
    if args.together:
        pause("ready")
    if args.die_at is not None:
        die_at(args.die_at, args.work)
    if not (hit := caches.fetch(make_spec(), out)):
        with caches.lease(make_spec()):
            if not (hit := caches.fetch(make_spec(), out)):
                build(caches, args)
                hit = caches.fetch(make_spec(), out)
    say(hashlib.sha256(hit[1].read_bytes()).hexdigest() if hit else "not cached")


def build(caches, args):
    say("compiling")
    if args.slow:
        sys.stdin.readline()
    wheel = make_wheel(args.work / f"build-{os.getpid()}", make_record(), WHEEL_SIZE)
    if args.room:
        resource.setrlimit(resource.RLIMIT_FSIZE, (args.room, args.room))
    caches.store(wheel, make_record(), CHECKS)


def die_at(step, work):
    """kill -9 just before the step-th thing that is done to a file under `work`."""
    steps = itertools.count()
    changes = ("os.mkdir", "os.chmod", "os.rename", "os.link", "os.remove", "os.rmdir")

    def watch(event, args):
        if event in ("open", *changes) and str(work) in str(args[0]) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def say(text):
    print(text, flush=True)


def pause(text):
    say(text)
    sys.stdin.readline()


def parse():
    parser = argparse.ArgumentParser()
    parser.add_argument("cache")
    parser.add_argument("work", type=Path)
    parser.add_argument("--together", action="store_true", help="start on a line of input")
    parser.add_argument("--slow", action="store_true", help="compile until a line of input")
    parser.add_argument("--elsewhere", action="store_true", help="seem to be on another machine")
    parser.add_argument("--expires-after", type=float, default=heartbeat.EXPIRES_AFTER)
    parser.add_argument("--die-at", type=int)
    parser.add_argument("--room", type=int, help="no file can grow beyond this")
    return parser.parse_args()


if __name__ == "__main__":
    main()
