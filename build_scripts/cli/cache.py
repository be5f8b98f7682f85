"""`apex-build cache`: shows, checks and prunes what apex-build keeps."""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from apex_build.cache.entries import Entry
from apex_build.cache.inventory import CacheItem, Inventory, Scan, describe, home_items, scan
from apex_build.cache.prune import COSTS, Policy, prune
from apex_build.cache.storages.base import Storage
from apex_build.cache.storages.locations import open_storages, with_own
from apex_build.cli.outcome import Outcome, table
from apex_build.core import home
from apex_build.core.errors import InputError
from apex_build.core.events import Caution, Note, notify
from apex_build.core.text import counted

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]+)?) ?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["list", "verify", "prune", "path"])
    add_cache_option(parser, "$APEX_BUILD_CACHE and your own")
    option = parser.add_argument_group("options of prune").add_argument
    kinds = f"limit it to, or alone remove all of: {', '.join(COSTS)}; repeatable"
    option("--kind", action="append", default=[], choices=COSTS, metavar="KIND", help=kinds)
    option("--older-than", type=_age, metavar="AGE", help="what is unused for this long: 30d")
    option("--max-size", type=_size, metavar="SIZE", help="cheap things first, down to: 20G")
    option("--damaged", action="store_true", help="what `cache verify` finds damaged")
    option("--all", action="store_true", help="everything that no build is using")
    option("--dry-run", action="store_true", help="only say what would be removed")


def add_cache_option(
    parser: argparse.ArgumentParser, default: str = "$APEX_BUILD_CACHE, else your own"
) -> None:
    meaning = f"repeatable (default: {default})"
    parser.add_argument("--cache", action="append", default=[], metavar="DIR|URL", help=meaning)


def run(args: argparse.Namespace) -> Outcome:
    storages = open_storages(args.cache) if args.cache else with_own(open_storages([]))
    has_limit = args.damaged or args.older_than is not None or args.max_size is not None
    everything = args.all or bool(args.kind and not has_limit)
    policy = Policy(args.older_than, args.max_size, args.damaged, everything, tuple(args.kind))
    if args.action == "prune":
        return _prune(storages, policy, named=bool(args.cache), dry_run=args.dry_run)
    if policy != Policy() or args.dry_run:
        cause = f"`cache {args.action}` takes none of the options of `cache prune`."
        raise InputError("usage", cause, "See `apex-build cache --help`.")
    if args.action == "list":
        return _list(storages, [] if args.cache else home_items(in_use=False))
    if args.action == "verify":
        return _verify(scan(storages, read_wheels=True))
    locations = [storage.location for storage in storages]
    return Outcome({"caches": locations, "home": str(home.root())}, "\n".join(locations))


def _list(storages: Sequence[Storage], in_home: Sequence[CacheItem]) -> Outcome:
    found, kept, parts = scan(storages), [*in_home], []
    for problem in found.problems:
        notify(Caution(problem))
    largest_first = sorted(found.entries, key=lambda entry: (-entry.size, -entry.built_at))
    for storage in storages:
        if wheels := [entry for entry in largest_first if entry.location == storage.location]:
            heading = f"{counted(len(wheels), 'wheel')} in {storage.location}: {_total(wheels)}"
            parts.append(f"{heading}\n{table(('SIZE', 'BUILT', 'WHEEL'), map(_entry_row, wheels))}")
    parts = parts or ["No wheel is cached."]
    if in_home:
        parts.append(f"Also kept in {home.root()}: {_total(in_home)}\n{_items_table(in_home)}")
    for storage in storages:
        with suppress(OSError):  # a web server cannot list them, and `scan` reports other faults
            if objects := Inventory(storage).objects():
                parts.append(f"Compiled objects in {storage.location}: {_total(objects)}")
                kept += objects
    if found.entries or kept:
        parts.append(f"Total: {_total([*found.entries, *kept])}")
    data = {"entries": [*map(Entry.to_json, largest_first)], "kept": [*map(_item_json, kept)]}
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
    chosen = [storage for storage in storages if named or not (storage.remote or storage.read_only)]
    for location in (storage.location for storage in storages if storage not in chosen):
        notify(Note(f"{location} is pruned only when it is named with --cache."))
    if policy == Policy():
        notify(Note("Only leftovers go. `apex-build cache --help` has the options for more."))
    result = prune(chosen, policy, with_home=not named, dry_run=dry_run)
    for failure in result.failures:
        notify(Caution(failure))
    freed = sum(item.size for item in result.removed)
    verb = "Would free" if dry_run else "Freed"
    lines = [_items_table(result.removed)] if result.removed else []
    lines.append(f"{verb} {_format_size(freed)}, leaving {_format_size(result.size_left)}.")
    if result.in_use:
        kept = f"Kept {_total(result.in_use)} that a running build may need."
        lines.append(f"{kept} Prune again when it has ended.")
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
    return [_format_size(entry.size), _format_date(entry.built_at), describe(entry)]


def _item_json(item: CacheItem) -> dict[str, Any]:
    return {name: getattr(item, name) for name in ("kind", "name", "path", "size", "used_at")}


def _items_table(items: Sequence[CacheItem]) -> str:
    """Show the items largest first, with one row for those that share a name."""
    groups: dict[tuple[str, str], list[CacheItem]] = defaultdict(list)
    for item in items:
        groups[item.kind, item.name].append(item)
    rows = []
    for (kind, name), group in sorted(groups.items(), key=lambda g: -sum(i.size for i in g[1])):
        count = f"{len(group)} in all" if len(group) > 1 or not name else ""
        used = _format_date(max(item.used_at for item in group))
        rows.append([_total(group), used, kind, ", ".join(filter(None, [name, count]))])
    return table(("SIZE", "LAST USED", "KIND", "NAME"), rows)


def _total(items: Sequence[Entry | CacheItem]) -> str:
    return _format_size(sum(item.size for item in items))


def _format_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"


def _format_date(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))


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
