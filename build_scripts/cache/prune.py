"""Cache eviction; safe during concurrent reads and builds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from apex_build.cache.inventory import CacheItem, Inventory, home_items, is_stale, scratch_items
from apex_build.cache.storages.base import Storage, reason

# What a byte of each kind costs to get back: nothing, a download, some compiling, or a build.
COSTS = {
    "logs": 0,
    **dict.fromkeys(("sources", "mirrors", "overlays", "toolchains", "environments"), 1),
    "objects": 2,
    "wheels": 3,
}


@dataclass(frozen=True)
class Policy:
    older_than: float | None = None  # seconds since the last use
    max_size: int | None = None  # bytes, of everything together
    damaged: bool = False
    everything: bool = False
    kinds: Sequence[str] = ()  # if any, the other kinds are neither removed nor counted

    def covers(self, item: CacheItem) -> bool:
        is_damaged = self.damaged and item.kind == "damaged"
        return not self.kinds or item.kind in self.kinds or is_damaged

    def choose(self, items: Sequence[CacheItem]) -> list[CacheItem]:
        """Select what the options name, then the cheapest and least recently used, until it fits.

        An item that is in use counts as gone, so that no wheel is given up in its place.
        """
        chosen = [item for item in items if self._selects(item)]
        rest = [item for item in items if not self._selects(item)]
        if self.max_size is None:
            return chosen
        excess = sum(item.size for item in rest) - self.max_size
        # Fresh leftovers may be files that are being written, so they rank with the wheels.
        costs = {**COSTS, "damaged": 0, "leftovers": COSTS["wheels"]}
        for item in sorted(rest, key=lambda i: (costs.get(i.kind, 0), i.used_at)):
            if excess > 0 and item.kind != "refs":
                chosen.append(item)
                excess -= item.size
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
    for item in policy.choose([*filter(policy.covers, items)]):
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
