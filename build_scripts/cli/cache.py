"""`apex-build cache`: shows, checks and prunes what apex-build keeps."""

import argparse
import re
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from apex_build.cache.entries import Entry
from apex_build.cache.inventory import CacheItem, Scan, home_items, scan
from apex_build.cache.prune import Policy, prune
from apex_build.cache.storages.base import Storage
from apex_build.cache.storages.locations import open_storages
from apex_build.cli.outcome import Outcome, table
from apex_build.core import home
from apex_build.core.arch import arch_list
from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, notify

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]+)?) ?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LISTED_AS_ONE = ("objects", "logs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["list", "verify", "prune", "path"])
    add_cache_option(parser)
    option = parser.add_argument_group("options of prune").add_argument
    option("--older-than", type=_age, metavar="AGE", help="what is unused for this long: 30d")
    option("--max-size", type=_size, metavar="SIZE", help="the least recently used, down to: 20G")
    option("--damaged", action="store_true", help="what `cache verify` finds damaged")
    option("--all", action="store_true", help="everything that no build is using")
    option("--dry-run", action="store_true", help="only say what would be removed")


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    meaning = "repeatable (default: $APEX_BUILD_CACHE, else the user cache folder)"
    parser.add_argument("--cache", action="append", default=[], metavar="DIR|URL", help=meaning)


def run(args: argparse.Namespace) -> Outcome:
    storages = open_storages(args.cache)
    policy = Policy(args.older_than, args.max_size, args.damaged, args.all)
    if args.action == "prune":
        return _prune(storages, policy, named=bool(args.cache), dry_run=args.dry_run)
    if policy != Policy() or args.dry_run:
        cause = f"`cache {args.action}` takes none of the options of `cache prune`."
        raise InputError("usage", cause, "See `apex-build cache --help`.")
    if args.action == "list":
        return _list(scan(storages), [] if args.cache else home_items(in_use=False))
    if args.action == "verify":
        return _verify(scan(storages, read_wheels=True))
    locations = [storage.location for storage in storages]
    return Outcome({"caches": locations, "home": str(home.root())}, "\n".join(locations))


def _list(found: Scan, kept: Sequence[CacheItem]) -> Outcome:
    for problem in found.problems:
        notify(Caution(problem))
    newest_first = sorted(found.entries, key=lambda entry: -entry.built_at)
    headers = ("REVISION", "PYTHON", "TORCH", "ARCH", "EXT", "SIZE", "BUILT")
    parts = []
    for location in dict.fromkeys(entry.location for entry in found.entries):
        rows = [_entry_row(entry) for entry in newest_first if entry.location == location]
        parts.append(f"Wheels in {location}\n{table(headers, rows)}")
    parts = parts or ["No wheel is cached."]
    if kept:
        parts.append(f"Also kept in {home.root()}\n{_items_table(kept)}")
    data = {"entries": [*map(Entry.to_json, newest_first)], "kept": [*map(_item_json, kept)]}
    return Outcome(data, "\n\n".join(parts))


def _verify(found: Scan) -> Outcome:
    lines = [*found.problems, f"{len(found.entries)} intact, {len(found.damage)} damaged."]
    if found.damage:
        lines.append("`apex-build cache prune --damaged` removes the damaged ones.")
    damaged = [asdict(damage) for damage in found.damage]
    data = {"intact": len(found.entries), "damaged": damaged, "failures": found.failures}
    return Outcome(data, "\n".join(lines), status=1 if found.problems else 0)


def _prune(storages: Sequence[Storage], policy: Policy, *, named: bool, dry_run: bool) -> Outcome:
    # Clearing one's own disk must not empty the team's bucket in $APEX_BUILD_CACHE.
    chosen = [storage for storage in storages if named or not storage.remote]
    for location in (storage.location for storage in storages if storage not in chosen):
        notify(Note(f"{location} is pruned only when it is named with --cache."))
    if policy == Policy():
        notify(Note("Without --older-than, --max-size, --damaged or --all, only leftovers go."))
    result = prune(chosen, policy, with_home=not named, dry_run=dry_run)
    for failure in result.failures:
        notify(Caution(failure))
    freed = sum(item.size for item in result.removed)
    verb = "Would free" if dry_run else "Freed"
    lines = [_items_table(result.removed)] if result.removed else []
    lines.append(f"{verb} {_format_size(freed)}, leaving {_format_size(result.size_left)}.")
    if result.in_use:
        lines.append(f"Kept {len(result.in_use)} that a running build may need.")
    data = {
        "dry_run": dry_run,
        "removed": [*map(_item_json, result.removed)],
        "in_use": [*map(_item_json, result.in_use)],
        "freed": freed,
        "left": result.size_left,
        "failures": result.failures,
    }
    return Outcome(data, "\n".join(lines), status=1 if result.failures else 0)


def _entry_row(entry: Entry) -> list[str]:
    record, revision = entry.record, entry.record.revision
    return [
        " ".join(
            filter(None, [record.package, revision.ref, (revision.commit or revision.digest)[:8]])
        ),
        f"{record.target.python} {record.target.platform.removeprefix('linux_')}",
        record.target.torch,
        arch_list(record.archs) or "none",
        "all" if record.all_extensions else ",".join(record.extensions) or "none",
        _format_size(entry.size),
        _format_time(entry.built_at),
    ]


def _item_json(item: CacheItem) -> dict[str, Any]:
    return {name: getattr(item, name) for name in ("kind", "path", "size", "used_at")}


def _items_table(items: Sequence[CacheItem]) -> str:
    groups: dict[tuple[str, str], list[CacheItem]] = {}
    for item in items:
        name = "" if item.kind in _LISTED_AS_ONE else re.split(r"[/\\]", item.path)[-1]
        groups.setdefault((item.kind, name), []).append(item)
    rows = [
        [
            kind,
            _format_size(sum(item.size for item in group)),
            _format_time(max(item.used_at for item in group)),
            name or f"{len(group)} in all",
        ]
        for (kind, name), group in groups.items()
    ]
    return table(("KIND", "SIZE", "LAST USED", "NAME"), rows)


def _format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"


def _format_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _age(text: str) -> float:
    if text == "0":
        return 0
    # Lower case only: 6M is more likely to mean months than minutes.
    if not (match := re.fullmatch(f"{_NUMBER}([smhdw])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no age such as 30d; units are s, m, h, d, w")
    return float(match[1]) * _SECONDS[match[2]]


def _size(text: str) -> int:
    # The unit is required: a bare 20 is unlikely to mean twenty bytes.
    match = re.fullmatch(f"{_NUMBER}(?:B|([KMGT])(?:I?B)?)", "0B" if text == "0" else text.upper())
    if not match:
        problem = f"{text!r} is no size such as 20G; units are B, K, M, G, T"
        raise argparse.ArgumentTypeError(problem)
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
