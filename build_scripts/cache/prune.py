"""Cache eviction; safe during concurrent reads and builds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from apex_build.cache.inventory import CacheItem, Inventory, home_items, is_stale, scratch_items
from apex_build.cache.storages.base import Storage, reason


@dataclass(frozen=True)
class Policy:
    older_than: float | None = None  # seconds since the last use
    max_size: int | None = None  # bytes, of everything together
    damaged: bool = False
    everything: bool = False

    def choose(self, items: Sequence[CacheItem]) -> list[CacheItem]:
        """Select what the options name, then the least recently used until the rest fits."""
        chosen = [item for item in items if self._selects(item)]
        rest = [item for item in items if not self._selects(item)]
        if self.max_size is None:
            return chosen
        excess = sum(i.size for i in [*rest, *(i for i in chosen if i.in_use)]) - self.max_size
        for item in sorted(rest, key=lambda i: i.used_at):
            if excess > 0 and item.kind != "refs":
                chosen.append(item)
                excess -= 0 if item.in_use else item.size
        return chosen

    def _selects(self, item: CacheItem) -> bool:
        # Refs are tiny, and without them a node that has no network finds none of the wheels.
        if self.everything or item.kind == "refs":
            return self.everything
        return (
            (self.older_than is not None and time.time() - item.used_at > self.older_than)
            or (item.kind == "damaged" and self.damaged)
            or (item.kind == "leftovers" and is_stale(item.used_at))
            or item.kind == "scratch"
        )


@dataclass
class PruneResult:
    removed: list[CacheItem] = field(default_factory=list)
    in_use: list[CacheItem] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    size_left: int = 0


def prune(
    storages: Sequence[Storage], policy: Policy, *, with_home: bool, dry_run: bool
) -> PruneResult:
    result = PruneResult()
    inventories, items = [], []
    for storage in storages:
        try:
            storage.require_present()
            inventory = Inventory(storage)
            items += inventory.items(read_wheels=policy.damaged)
            inventories.append(inventory)
        except OSError as error:
            result.failures.append(f"Cannot prune the cache {storage.location}: {reason(error)}.")
    if with_home:
        # A running build does not lock the compilers and sources that it reads.
        items += home_items(in_use=any(map(Inventory.is_this_user_building, inventories)))
        items += scratch_items()
    for item in policy.choose(items):
        try:
            gone = not item.in_use and (dry_run or item.remove())
        except OSError as error:
            result.failures.append(f"Cannot remove {item.path}: {reason(error)}.")
        else:
            (result.removed if gone else result.in_use).append(item)
    if not dry_run:
        for inventory in inventories:
            inventory.update_listings()
    result.size_left = sum(i.size for i in items) - sum(i.size for i in result.removed)
    return result
